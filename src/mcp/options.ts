import { AgentError, type Context, type ToolContext } from "../core/index.ts";
import { type Awaitable, checkOptions, type Dynamic, type Rule, type Rules, rules } from "../extension/index.ts";
import { isRecord } from "./schema.ts";

/** A tool as its server lists it. */
export interface McpToolInfo {
  /** The server's own name for it, which may differ from the one that the model sees. */
  readonly name: string;
  readonly description: string;
  /** The server's claims, and no more trustworthy than the server. */
  readonly annotations: Readonly<{
    title?: string;
    readOnlyHint?: boolean;
    destructiveHint?: boolean;
    idempotentHint?: boolean;
    openWorldHint?: boolean;
  }>;
}

/** A call to an MCP tool: what the server says about the tool, and the call's input. */
export interface McpCall extends McpToolInfo {
  readonly input: Readonly<Record<string, unknown>>;
}

/** Asked once a run, and again with `refresh` when the server answers 401. */
type Credential<T, App> = T | ((ctx: Context<App>, why: { readonly refresh: boolean }) => Awaitable<T | undefined>);

/** Makes one request to `server`, by calling `send` with a bearer token, and again with another if that is refused. */
export type McpAuth = (server: URL, send: (token?: string) => Promise<Response>) => Promise<Response>;

/** The options of `mcp`, for one server. */
export interface McpOptions<App = unknown> {
  /** The server's Streamable HTTP endpoint. */
  readonly url: Dynamic<string | URL, App>;
  /** Goes before each tool's name: `github__search`. */
  readonly name?: string;
  /** Sent as a bearer token. */
  readonly token?: Credential<string, App>;
  readonly headers?: Credential<Readonly<Record<string, string>>, App>;
  /** Signs each request in as the run's user, in place of `token`: `({ app }) => signIn.auth(app.userId)`. */
  readonly auth?: (ctx: Context<App>) => Awaitable<McpAuth>;
  readonly fetch?: (url: string, init: RequestInit) => Promise<Response>;
  /** Which tools to offer: the server's names for them, or a test. Default: all. */
  readonly tools?: readonly string[] | ((tool: McpToolInfo, ctx: Context<App>) => Awaitable<boolean>);
  /**
   * Which calls wait for approval: all, those of the tools with these names, or those that pass a test. Names are the
   * server's own, with no prefix. One in the list that the server lacks fails the run.
   */
  readonly needsApproval?: boolean | readonly string[] | ((call: McpCall, ctx: ToolContext<App>) => Awaitable<boolean>);
  /** For one call. Default: the agent's `toolTimeoutMs`, or 120,000. */
  readonly timeoutMs?: number;
  /** For the token, the handshake and the whole listing together. Default 15,000. */
  readonly connectTimeoutMs?: number;
  /** Of the listing. Default 100. */
  readonly maxPages?: number;
  /** In the listing, before `tools` picks from it. Default 10,000. */
  readonly maxTools?: number;
  /** Of one HTTP response. Default 16 MiB. */
  readonly maxResponseBytes?: number;
  /** Goes straight to the 2025 handshake, and saves the request that asks for the 2026 protocol. */
  readonly legacy?: boolean;
}

const limits = { connectTimeoutMs: 15_000, maxPages: 100, maxTools: 10_000, maxResponseBytes: 16_777_216 };

/** One server's options, checked and with their defaults. */
export type ServerConfig = McpOptions & typeof limits;

const isString = (value: unknown): boolean => typeof value === "string";

export const plainHeaders: Rule = [
  "a plain object of strings",
  (value) => isRecord(value) && !("append" in value) && Object.values(value).every(isString),
];

const isNames = (value: unknown): boolean => Array.isArray(value) && value.every(isString);

const optionRules: Rules = {
  url: rules.orFunction(["a string or a URL", (value) => typeof value === "string" || value instanceof URL]),
  name: [
    "up to 24 of a-z, A-Z, 0-9, _ and -, starting with a letter",
    (value) => typeof value === "string" && /^[a-zA-Z][\w-]{0,23}$/.test(value),
  ],
  token: rules.orFunction(rules.string),
  headers: rules.orFunction(plainHeaders),
  auth: rules.function,
  fetch: rules.function,
  tools: rules.orFunction(["an array of names", isNames]),
  needsApproval: rules.orFunction([
    "true, false, an array of names",
    (value) => typeof value === "boolean" || isNames(value),
  ]),
  timeoutMs: rules.positive,
  connectTimeoutMs: rules.positive,
  maxPages: rules.integer(1),
  maxTools: rules.integer(1),
  maxResponseBytes: rules.integer(1),
  legacy: rules.boolean,
};

export function readOptions(options: McpOptions): ServerConfig {
  checkOptions("the options of mcp()", options, optionRules, ["url"]);
  const { url, headers, tools, needsApproval, auth, token } = options;
  if (auth && token) throw new AgentError("config", 'Give mcp() either "auth" or "token", not both.');
  return Object.freeze({
    ...limits,
    ...Object.fromEntries(Object.entries(options).filter(([, value]) => value !== undefined)),
    url: typeof url === "function" ? url : readUrl(url),
    headers: typeof headers === "function" ? headers : { ...headers },
    tools: Array.isArray(tools) ? [...tools] : tools,
    needsApproval: Array.isArray(needsApproval) ? [...needsApproval] : needsApproval,
  });
}

/** The errors leave the URL out, since it may hold a key. */
export function readUrl(given: unknown, subject = '"url" in the options of mcp()'): URL {
  let url: URL | undefined;
  try {
    if (given) url = new URL(String(given), globalThis.location?.href);
  } catch {}
  if (!url || !/^https?:$/.test(url.protocol)) {
    throw new AgentError("config", `${subject} must be an http: or https: URL, such as https://example.com/mcp.`);
  }
  if (url.username || url.password) {
    throw new AgentError("config", `${subject} holds a user name or a password. Send it in "headers".`);
  }
  return url;
}
