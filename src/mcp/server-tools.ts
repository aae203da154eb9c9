import type { AgentError, Context } from "../core/index.ts";
import { assertValid, rules, toAgentError } from "../extension/index.ts";
import { type Connection, createConnection } from "./connection.ts";
import { connectError, serverError } from "./failure.ts";
import { type ListedTool, listTools } from "./listing.ts";
import { readUrl, type ServerConfig } from "./options.ts";
import { withConnectTimeout } from "./timeout.ts";
import { type McpTool, toTool } from "./tool.ts";

/** One server's tools for one user, under the server's names for them. */
export interface ServerTools {
  readonly config: ServerConfig;
  /** What tells this server from the others, in every run. */
  readonly identity: string;
  readonly tools: ReadonlyMap<string, McpTool>;
}

export interface OpenServer {
  readonly tools: Promise<ServerTools>;
  readonly needsUser: () => AgentError | undefined;
  /** May be called at any time, also before `tools` settles. */
  readonly close: () => Promise<void>;
}

/** Begins to connect and to list the tools. */
export function openServer(config: ServerConfig, ctx: Context): OpenServer {
  let connection: Connection | undefined;
  let closed = false;
  let label = config.name ? `"${config.name}"` : "";

  async function load(signal: AbortSignal): Promise<ServerTools> {
    const url = readUrl(
      await callOption("url", () => (typeof config.url === "function" ? config.url(ctx) : config.url)),
    );
    const auth = await callOption("auth", () => config.auth?.(ctx));
    if (config.auth) assertValid('The result of "auth" in mcp()', auth, rules.function);
    if (closed || signal.aborted) throw serverError("the connection has been closed");
    // Only the origin, since some services put the key in the path.
    label ||= `at ${url.origin}`;
    const own = createConnection(config, url, ctx, auth);
    connection = own;
    const listed = await own.use(signal, (client) => listTools(client, config, signal));
    checkNames(listed, config);
    const chosen = await selectTools(listed, config, ctx);
    const tools = new Map(chosen.map((each) => [each.info.name, toTool(each, config, own)]));
    return { config, identity: config.name ?? url.origin + url.pathname, tools };
  }

  return {
    needsUser: () => connection?.needsUser,
    tools: withConnectTimeout(config.connectTimeoutMs, ctx.signal, load).catch((error) => {
      throw connectError(label || "(unnamed)", error, connection?.redact ?? String);
    }),
    async close() {
      closed = true;
      await connection?.close();
    },
  };
}

/** Refuses a name that the server lacks. It may be misspelt or renamed, and the real tool would then run unapproved. */
function checkNames(listed: readonly ListedTool[], config: ServerConfig): void {
  const names = listed.map(({ info }) => info.name);
  for (const option of ["tools", "needsApproval"] as const) {
    const given = config[option];
    const missing = typeof given === "object" ? given.find((name) => !names.includes(name)) : undefined;
    if (missing === undefined) continue;
    throw serverError(
      `it has no tool "${missing}". Make "${option}" a function if only some users have it, ` +
        `or put in it only these: ${names.join(", ").slice(0, 1000) || "(none)"}`,
    );
  }
}

async function selectTools(
  listed: readonly ListedTool[],
  { tools: wanted }: ServerConfig,
  ctx: Context,
): Promise<readonly ListedTool[]> {
  if (!wanted) return listed;
  if (typeof wanted === "function") {
    const verdicts = await callOption("tools", () => Promise.all(listed.map(({ info }) => wanted(info, ctx))));
    return listed.filter((_, at) => verdicts[at]);
  }
  return listed.filter(({ info }) => wanted.includes(info.name));
}

async function callOption<T>(option: string, ask: () => T): Promise<Awaited<T>> {
  try {
    return await ask();
  } catch (error) {
    throw toAgentError(error, "hook", `The ${option} function of mcp()`);
  }
}
