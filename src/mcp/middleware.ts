import type { Options } from "../core/run/options.ts";
import { linkOf, type Preparer, prepare, type Run } from "../core/run/run.ts";
import { mergeTools } from "../core/tools/tool.ts";
import type { Middleware } from "../core/types/agent.ts";
import { nameTools } from "./names.ts";
import { type Opened, open } from "./open.ts";
import { type McpOptions, type Remote, readOptions } from "./options.ts";

const remoteKey: unique symbol = Symbol.for("isolane.mcp");

export function remoteOf(middleware: unknown): Remote | undefined {
  return (middleware as { [remoteKey]?: Remote } | undefined)?.[remoteKey];
}

/** Kept by run, so that no token, session or listing can reach another user, or another request of a Worker. */
const byRun = new WeakMap<Run, Map<Remote, Opened>>();

/** A middleware that gives each run the tools of an MCP server. It does nothing until a run needs them. */
export function mcp<App = unknown>(options: McpOptions<App>): Middleware<App> {
  const remote = readOptions(options as McpOptions);
  const middleware: Middleware<App> & Preparer & { [remoteKey]: Remote } = {
    [remoteKey]: remote,
    [prepare]: (given, run) => addTools(remote, given, run),
    // A Worker drops what is unfinished when its response ends, so the run waits for its goodbyes.
    run: (messages, next, ctx) => next(messages).finally(() => closeAll(linkOf(ctx).run)),
  };
  return Object.freeze(middleware);
}

/** The first server's hook connects to all of them, since no name can be given until every listing is known. */
async function addTools(remote: Remote, options: Options, run: Run): Promise<Options> {
  const remotes = [...new Set(options.middleware.map(remoteOf))].filter((each) => each !== undefined);
  if (remotes[0] !== remote) return options;
  run.ctx.signal.throwIfAborted();
  const offers = await Promise.all(remotes.map((each) => openFor(run, each).offer));
  // With one middleware listed twice, this runs twice, and must not take its own tools for the agent's.
  const ours = new Set(offers.flatMap(({ tools }) => Array.from(tools.values(), ({ execute }) => execute)));
  const taken = Object.keys(options.tools).filter((name) => !ours.has(options.tools[name]?.execute));
  const tools = mergeTools(options.tools, nameTools(offers, taken, options.toolTimeoutMs));
  return Object.freeze({ ...options, tools });
}

function openFor(run: Run, remote: Remote): Opened {
  let all = byRun.get(run);
  if (!all) {
    all = new Map();
    byRun.set(run, all);
    // An agent that took over in a handoff has no `run` hook called.
    run.cleanups.push(() => void closeAll(run));
  }
  const opened = all.get(remote) ?? open(remote, run.ctx);
  all.set(remote, opened);
  return opened;
}

function closeAll(run: Run): Promise<unknown> {
  const all = byRun.get(run)?.values() ?? [];
  byRun.delete(run);
  return Promise.all(Array.from(all, ({ close }) => close()));
}
