import { toAgentError } from "../core/error.ts";
import type { Context } from "../core/types/context.ts";
import type { SomeTool } from "../core/types/tools.ts";
import { isFunction } from "../core/util/check.ts";
import { type Connection, connectionTo } from "./connection.ts";
import { within } from "./deadline.ts";
import { connectError, misbehaved } from "./failure.ts";
import { type Listed, listTools } from "./listing.ts";
import { type Remote, readUrl } from "./options.ts";
import { toTool } from "./tool.ts";

/** One server's tools for one user, under the server's names for them. */
export interface Offer {
  readonly remote: Remote;
  /** What tells this server from the others, in every run. */
  readonly identity: string;
  readonly tools: ReadonlyMap<string, SomeTool>;
}

export interface Opened {
  readonly offer: Promise<Offer>;
  /** May be called at any time, also before `offer` settles. */
  readonly close: () => Promise<void>;
}

export function open(remote: Remote, ctx: Context): Opened {
  let connection: Connection | undefined;
  let closed = false;
  let label = remote.name ? `"${remote.name}"` : "";

  async function load(signal: AbortSignal): Promise<Offer> {
    const url = readUrl(await hook("url", () => (isFunction(remote.url) ? remote.url(ctx) : remote.url)));
    if (closed || signal.aborted) throw misbehaved("the connection has been closed");
    // Some services put the key in the path.
    label ||= `at ${url.origin}`;
    const own = connectionTo(remote, url, ctx);
    connection = own;
    const listed = await own.use(signal, (client) => listTools(client, remote, signal));
    checkNames(listed, remote);
    const chosen = await choose(listed, remote, ctx);
    const tools = new Map(chosen.map((each) => [each.info.name, toTool(each, remote, own)]));
    return { remote, identity: remote.name ?? url.origin + url.pathname, tools };
  }

  return {
    offer: within(remote.connectTimeoutMs, ctx.signal, load).catch((error) => {
      throw connectError(label || "(unnamed)", error, connection?.redact ?? String);
    }),
    async close() {
      closed = true;
      await connection?.close();
    },
  };
}

/** A tool that this user lacks looks the same as one that is misspelt or renamed, and that one would run unapproved. */
function checkNames(listed: readonly Listed[], remote: Remote): void {
  const names = listed.map(({ info }) => info.name);
  for (const option of ["tools", "needsApproval"] as const) {
    const given = remote[option];
    const missing = typeof given === "object" ? given.find((name) => !names.includes(name)) : undefined;
    if (missing === undefined) continue;
    throw misbehaved(
      `it has no tool "${missing}". Make "${option}" a function if only some users have it, ` +
        `or put in it only these: ${names.join(", ").slice(0, 1000) || "(none)"}`,
    );
  }
}

async function choose(listed: readonly Listed[], { tools: wanted }: Remote, ctx: Context): Promise<readonly Listed[]> {
  if (!wanted) return listed;
  if (isFunction(wanted)) {
    const verdicts = await hook("tools", () => Promise.all(listed.map(({ info }) => wanted(info, ctx))));
    return listed.filter((_, at) => verdicts[at]);
  }
  return listed.filter(({ info }) => wanted.includes(info.name));
}

async function hook<T>(option: string, ask: () => T): Promise<Awaited<T>> {
  try {
    return await ask();
  } catch (error) {
    throw toAgentError(error, "hook", `The ${option} function of mcp()`);
  }
}
