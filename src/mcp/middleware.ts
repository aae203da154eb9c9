import { AgentError, type Context, type Middleware, type Tools, type Turn } from "../core/index.ts";
import { scopeOf } from "../extension/index.ts";
import { nameTools } from "./names.ts";
import { type McpOptions, readOptions, type ServerConfig } from "./options.ts";
import { type OpenServer, openServer, type ServerTools } from "./server-tools.ts";

/** A brand on an `mcp()` middleware, which holds its server's options. */
const configBrand: unique symbol = Symbol.for("isolane.mcp");

export function configOf(middleware: unknown): ServerConfig | undefined {
  return (middleware as { [configBrand]?: ServerConfig } | undefined)?.[configBrand];
}

/**
 * A middleware that gives each run the tools of an MCP server. It does nothing until a run needs them.
 *
 * @example
 * agent({ model, middleware: [mcp({ url: "https://tracker.example.com/mcp", name: "tracker" })] });
 */
export function mcp<App = unknown>(options: McpOptions<App>): Middleware<App> {
  const config = readOptions(options as McpOptions);
  const middleware: Middleware = { reach: "agent", prepareTurn: (turn, ctx) => addTools(config, turn, ctx) };
  return Object.freeze({ ...middleware, [configBrand]: config }) as Middleware<App>;
}

/** The first server's hook connects to all of them, since no name can be given until every listing is known. */
async function addTools(config: ServerConfig, turn: Turn, ctx: Context): Promise<Turn> {
  const listed = [...new Set(scopeOf(ctx).agentOptions.middleware.map(configOf))].filter((each) => each !== undefined);
  // When a user's middleware calls this hook itself, the server is not in the agent's list.
  const configs = listed.includes(config) ? listed : [config];
  if (configs[0] !== config) return turn;
  try {
    const servers = await Promise.all(configs.map((each) => toolsForRun(ctx, each)));
    return { ...turn, tools: { ...turn.tools, ...namedTools(ctx, servers, turn.tools) } };
  } catch (error) {
    // In a sub-agent, the parent's model would get this error, and only the user can act on it.
    if (error instanceof AgentError && error.public && scopeOf(ctx).parent) scopeOf(topContext(ctx)).fail(error);
    throw error;
  }
}

function topContext(ctx: Context): Context {
  const { parent } = scopeOf(ctx);
  return parent ? topContext(parent) : ctx;
}

/** Each run has its own connection, so that no token or listing can reach another user, or another request of a Worker. */
async function toolsForRun(ctx: Context, config: ServerConfig): Promise<ServerTools> {
  const scope = scopeOf(ctx);
  const server = scope.state(config, (): OpenServer => {
    const opened = openServer(config, ctx);
    // A Worker drops what is unfinished when its response ends, so the run waits for the connection to close.
    scope.defer(() => opened.close());
    return opened;
  });
  // Thrown at the next turn and not in the call, so that the calls beside it could finish.
  const failure = server.needsUser();
  if (failure) throw failure;
  return server.tools;
}

/** The same tool objects in each turn, so that the run does not check and serialise them again. */
function namedTools(ctx: Context, servers: readonly ServerTools[], present: Tools): Tools {
  const scope = scopeOf(ctx);
  // With one middleware listed twice, its tools are already there, and must not be taken for the agent's.
  const ours = new Set<unknown>(servers.flatMap(({ tools }) => Array.from(tools.values(), ({ execute }) => execute)));
  const taken = Object.keys(present).filter((name) => present[name] && !ours.has(present[name].execute));
  const inputs = [scope.agentOptions, taken.join()];
  const last = scope.state(servers[0] as ServerTools, (): { inputs?: unknown[]; tools?: Tools } => ({}));
  if (!last.tools || inputs.some((each, at) => each !== last.inputs?.[at])) {
    last.tools = nameTools(servers, taken, scope.agentOptions.toolTimeoutMs);
    last.inputs = inputs;
  }
  return last.tools;
}
