import type { Json } from "../../core/index.ts";
import { assertValid, checkOptions, rules, toJson } from "../../extension/index.ts";
import type { McpAuth } from "../options.ts";
import { checkUrl } from "../url-policy.ts";
import { signInFailed } from "./errors.ts";
import { clearNeeded, finishSignIn, startSignIn } from "./flow.ts";
import { withLock } from "./lock.ts";
import { assertUser, type McpSignInOptions, readSignInOptions } from "./options.ts";
import { type Account, accountKey, load, type Needed, save, userKey } from "./records.ts";
import { authFor } from "./tokens.ts";

/** Signs many users in to many MCP servers. `user` is the person's id from your own login. */
export interface McpSignIn {
  /** For the option `auth` of `mcp()`. A run whose user must sign in first fails with the code `sign-in`. */
  auth(user: string): McpAuth;
  /** Begins a sign-in, and gives the address to send the user's browser to. */
  start(
    user: string,
    options?: {
      /** The `url` of `mcp()`. Default: the server that this user's runs last needed a sign-in for. */
      readonly server?: string | URL;
      /** Default: what the server asks for. */
      readonly scope?: string;
      /** JSON that `finish` gives back. It stays in your storage. */
      readonly data?: unknown;
    },
  ): Promise<string>;
  /** Checks the address that the browser came back to, and stores the tokens. */
  finish(
    user: string,
    callbackUrl: string | URL,
  ): Promise<{ readonly server: string; readonly data: Json | undefined }>;
  /** Whether tokens are stored. It asks no server. */
  isSignedIn(user: string, server: string | URL): Promise<boolean>;
  /** Deletes the user's tokens for a server, and unpins its issuer. */
  signOut(user: string, server: string | URL): Promise<void>;
}

/**
 * OAuth sign-in to MCP servers, with tokens in your own storage. It does no I/O until it is used, and requests only
 * public HTTPS addresses.
 *
 * @example
 * const signIn = mcpSignIn({ storage, redirectUrl: "https://app.example.com/mcp/callback" });
 * const tracker = mcp({ url: "https://tracker.example.com/mcp", auth: ({ app }) => signIn.auth(app.userId) });
 */
export function mcpSignIn(options: McpSignInOptions): McpSignIn {
  const config = readSignInOptions(options);
  const readServer = (server: string | URL): URL => checkUrl(server, config.allow);

  return Object.freeze<McpSignIn>({
    auth(user) {
      assertUser(user);
      return authFor(config, user);
    },
    async start(user, given = {}) {
      assertUser(user);
      checkOptions("the options of start()", given, {
        server: rules.anything,
        scope: rules.string,
        data: rules.anything,
      });
      const server = given.server ?? (await load<Needed>(config, userKey(user, "needed")))?.server;
      if (server === undefined) throw signInFailed("no server was named, and no run is waiting for a sign-in");
      const data = given.data === undefined ? undefined : toJson(given.data);
      return startSignIn(config, user, readServer(server), { scope: given.scope, data });
    },
    async finish(user, callbackUrl) {
      assertUser(user);
      const isUrl = (value: unknown): boolean => typeof value === "string" || value instanceof URL;
      assertValid("The second argument of finish()", callbackUrl, ["the callback's URL, such as request.url", isUrl]);
      // Only the query is read, since Node gives a path alone, and a proxy may have changed the rest.
      return finishSignIn(config, user, new URLSearchParams(/\?([^#]*)/.exec(String(callbackUrl))?.[1]));
    },
    async isSignedIn(user, server) {
      assertUser(user);
      return (await load<Account>(config, await accountKey(user, readServer(server))))?.tokens !== undefined;
    },
    async signOut(user, server) {
      assertUser(user);
      const url = readServer(server);
      const key = await accountKey(user, url);
      await withLock(config, key, () => save(config, key, undefined));
      await clearNeeded(config, user, url.href);
    },
  });
}
