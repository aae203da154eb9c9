import { configError } from "../core/error.ts";
import type { Awaitable, Context, Dynamic, ToolContext } from "../core/types/context.ts";
import {
  aBoolean,
  aCount,
  aFunction,
  aPositive,
  aString,
  checkOptions,
  isFunction,
  isString,
  orFunction,
  type Rule,
  type Rules,
} from "../core/util/check.ts";
import { isList, isObject } from "../core/util/json.ts";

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

export interface McpCall extends McpToolInfo {
  readonly input: Readonly<Record<string, unknown>>;
}

/** Asked once a run, and again with `refresh` when the server answers 401. */
type Credential<T, App> = T | ((ctx: Context<App>, why: { readonly refresh: boolean }) => Awaitable<T | undefined>);

export interface McpOptions<App = unknown> {
  /** The server's Streamable HTTP endpoint. */
  readonly url: Dynamic<string | URL, App>;
  /** Goes before each tool's name: `github__search`. */
  readonly name?: string;
  /** Sent as a bearer token. */
  readonly token?: Credential<string, App>;
  readonly headers?: Credential<Readonly<Record<string, string>>, App>;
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

/** Checked, and with its defaults. */
export type Remote = McpOptions & typeof limits;

export const plainHeaders: Rule = [
  "a plain object of strings",
  (value) => isObject(value) && !("append" in value) && Object.values(value).every(isString),
];

const isNames = (value: unknown): boolean => isList(value) && value.every(isString);

const rules: Rules = {
  url: orFunction(["a string or a URL", (value) => isString(value) || value instanceof URL]),
  name: [
    "up to 24 of a-z, A-Z, 0-9, _ and -, starting with a letter",
    (value) => isString(value) && /^[a-zA-Z][\w-]{0,23}$/.test(value),
  ],
  token: orFunction(aString),
  headers: orFunction(plainHeaders),
  fetch: aFunction,
  tools: orFunction(["an array of names", isNames]),
  needsApproval: orFunction([
    "true, false, an array of names",
    (value) => typeof value === "boolean" || isNames(value),
  ]),
  timeoutMs: aPositive,
  connectTimeoutMs: aPositive,
  maxPages: aCount(1),
  maxTools: aCount(1),
  maxResponseBytes: aCount(1),
  legacy: aBoolean,
};

export function readOptions(options: McpOptions): Remote {
  checkOptions("the options of mcp()", options, rules, ["url"]);
  const { url, headers, tools, needsApproval } = options;
  return Object.freeze({
    ...limits,
    ...Object.fromEntries(Object.entries(options).filter(([, value]) => value !== undefined)),
    url: isFunction(url) ? url : readUrl(url),
    headers: isFunction(headers) ? headers : { ...headers },
    tools: isList(tools) ? [...tools] : tools,
    needsApproval: isList(needsApproval) ? [...needsApproval] : needsApproval,
  });
}

/** The errors leave the URL out, since it may hold a key. */
export function readUrl(given: unknown): URL {
  let url: URL | undefined;
  try {
    if (given) url = new URL(String(given), globalThis.location?.href);
  } catch {}
  if (!url || !/^https?:$/.test(url.protocol)) {
    throw configError('"url" in the options of mcp() must be an http: or https: URL, such as https://example.com/mcp.');
  }
  if (url.username || url.password) {
    throw configError('"url" in the options of mcp() holds a user name or a password. Send it in "headers".');
  }
  return url;
}
