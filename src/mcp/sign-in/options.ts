import { type Awaitable, assertValid, checkOptions, type Rule, rules } from "../../extension/index.ts";
import { readUrl } from "../options.ts";
import { policyRules, type UrlPolicyOptions } from "../url-policy.ts";

/** Where tokens are kept, as strings. A `Map` is one. A read must see the latest write. */
export interface SignInStorage {
  get(key: string): Awaitable<string | null | undefined>;
  set(key: string, value: string): Awaitable<unknown>;
  delete(key: string): Awaitable<unknown>;
}

/** The options of `mcpSignIn`. */
export interface McpSignInOptions extends UrlPolicyOptions {
  readonly storage: SignInStorage;
  /** The address of your route that calls `finish`. */
  readonly redirectUrl: string | URL;
  /** Your app's name, which the consent page shows. Default: the host of `redirectUrl`. */
  readonly clientName?: string;
  /** The clients that you have registered by hand. Each is used only for its MCP server's origin, and at its issuer. */
  readonly clients?: readonly Readonly<{ server: string | URL; issuer: string; id: string; secret?: string }>[];
  /** Where you host a Client ID Metadata Document. It is the client's id at servers that take one. */
  readonly clientMetadataUrl?: string;
  /** Runs `work` while no other process holds `key`, like a store's `lock`. Default: a lease in `storage`. */
  readonly lock?: (key: string, work: () => Promise<void>) => Promise<unknown>;
}

/** The options, checked, and the keys that this process holds a lease on, each with the time when that ends. */
export interface SignInConfig extends McpSignInOptions {
  readonly redirectUrl: string;
  readonly leases: Map<string, number>;
}

const aStorage: Rule = [
  "an object with get, set and delete, such as a Map",
  (value) => ["get", "set", "delete"].every((method) => typeof Object(value)[method] === "function"),
];

const aName: Rule = ["a string that is not empty", (value) => typeof value === "string" && value !== ""];

export function readSignInOptions(options: McpSignInOptions): SignInConfig {
  const subject = "the options of mcpSignIn()";
  const own = {
    storage: aStorage,
    redirectUrl: rules.anything,
    clientName: rules.string,
    clients: rules.array,
    clientMetadataUrl: rules.string,
    lock: rules.function,
  };
  checkOptions(subject, options, { ...own, ...policyRules() }, ["storage"]);
  for (const client of options.clients ?? []) {
    const fields = { server: rules.anything, issuer: aName, id: aName, secret: rules.string };
    checkOptions('each of "clients"', client, fields, ["issuer", "id"]);
    for (const key of ["server", "issuer"] as const) readUrl(client[key], `"${key}" in each of "clients"`);
  }
  const { href } = readUrl(options.redirectUrl, `"redirectUrl" in ${subject}`);
  // Servers compare it letter for letter with the one that was registered, so a whole address stays as it was written.
  const redirectUrl = /^https?:/.test(String(options.redirectUrl)) ? String(options.redirectUrl) : href;
  return { ...options, redirectUrl, leases: new Map() };
}

/** Any server can name any issuer, so a client that was registered by hand is found by its MCP server alone. */
export function configuredClient(
  { clients }: SignInConfig,
  server: string | URL,
): NonNullable<McpSignInOptions["clients"]>[number] | undefined {
  return clients?.find((client) => readUrl(client.server).origin === new URL(server).origin);
}

/** An id that is missing must not become one that all such users share. */
export function assertUser(user: string): void {
  assertValid("The user's id", user, aName);
}
