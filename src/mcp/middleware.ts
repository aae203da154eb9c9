import type { Context, Middleware, Turn } from "../core/index.ts";
import { scopeOf } from "../extension/index.ts";
import { nameTools } from "./names.ts";
import { type Opened, open } from "./open.ts";
import { type McpOptions, type Remote, readOptions } from "./options.ts";

/** A brand on an `mcp()` middleware, which holds its server's options. */
const remoteBrand: unique symbol = Symbol.for("isolane.mcp");

export function remoteOf(middleware: unknown): Remote | undefined {
  return (middleware as { [remoteBrand]?: Remote } | undefined)?.[remoteBrand];
}

/** A middleware that gives each run the tools of an MCP server. It does nothing until a run needs them. */
export function mcp<App = unknown>(options: McpOptions<App>): Middleware<App> {
  const remote = readOptions(options as McpOptions);
  const middleware: Middleware = { reach: "agent", prepareTurn: (turn, ctx) => addTools(remote, turn, ctx) };
  return Object.freeze({ ...middleware, [remoteBrand]: remote }) as Middleware<App>;
}

/** The first server's hook connects to all of them, since no name can be given until every listing is known. */
async function addTools(remote: Remote, turn: Turn, ctx: Context): Promise<Turn> {
  const { middleware, toolTimeoutMs } = scopeOf(ctx).agentOptions;
  const remotes = [...new Set(middleware.map(remoteOf))].filter((each) => each !== undefined);
  // A hook that a user's middleware calls is in no list, and serves its own server.
  if (!remotes.includes(remote)) remotes.splice(0, Infinity, remote);
  if (remotes[0] !== remote) return turn;
  const offers = await Promise.all(remotes.map((each) => connectionFor(ctx, each).offer));
  // With one middleware listed twice, this runs twice, and must not take its own tools for the agent's.
  const ours = new Set(offers.flatMap(({ tools }) => Array.from(tools.values(), ({ execute }) => execute)));
  const taken = Object.keys(turn.tools).filter((name) => turn.tools[name] && !ours.has(turn.tools[name].execute));
  return { ...turn, tools: { ...turn.tools, ...nameTools(offers, taken, toolTimeoutMs) } };
}

/** Kept by run, so that no token, session or listing can reach another user, or another request of a Worker. */
function connectionFor(ctx: Context, remote: Remote): Opened {
  const scope = scopeOf(ctx);
  return scope.state(remote, () => {
    const opened = open(remote, ctx);
    // A Worker drops what is unfinished when its response ends, so the run waits for the connection to close.
    scope.defer(() => opened.close());
    return opened;
  });
}
