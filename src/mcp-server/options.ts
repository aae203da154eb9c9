import { configError } from "../core/error.ts";
import { subagent } from "../core/index.ts";
import { defaults, mergeOptions, poolRules } from "../core/run/options.ts";
import { mergeTools, type ToolSet } from "../core/tools/tool.ts";
import type { Agent, PoolOptions } from "../core/types/agent.ts";
import type { Awaitable } from "../core/types/context.ts";
import type { Tools } from "../core/types/tools.ts";
import { aFunction, anObject, aString, checkOptions, isString, type Rules } from "../core/util/check.ts";
import { isList } from "../core/util/json.ts";

/** The options of `mcpServer`. */
export interface McpServerOptions<App = unknown, Env = unknown, Caller = unknown>
  extends Omit<PoolOptions<App>, "concurrency"> {
  readonly name: string;
  /** Default "1.0.0". */
  readonly version?: string;
  /** What the server is for. Clients get it as its instructions, and it describes the agent's tool. */
  readonly description?: string;
  readonly tools?: Tools<App>;
  /** Served as the tool `ask`, which takes `{ task }`. */
  readonly agent?: Agent<App, unknown>;
  /** Asked for every request. `false` gives a 401, and a `Response` is sent as it is. */
  readonly authorize: (
    request: Request,
    details: { readonly env: Env },
  ) => Awaitable<false | Response | { readonly caller: Caller }>;
  /** Builds each call's `app`. */
  readonly app?: (details: { readonly caller: Caller; readonly env: Env }) => Awaitable<App>;
  /** The origins of the pages that may call the server. Default: none. */
  readonly origins?: readonly string[];
  /** Is told what `authorize` and `app` throw; the client is not. Default `console.error`. */
  readonly onError?: (error: unknown) => void;
}

export interface Served extends Pick<McpServerOptions, "name" | "description" | "authorize" | "app"> {
  readonly version: string;
  readonly tools: ToolSet;
  readonly origins: readonly string[];
  readonly onError: (error: unknown) => void;
  readonly pool: PoolOptions;
}

const { concurrency: _, ...callLimits } = poolRules;

const rules: Rules = {
  name: aString,
  version: aString,
  description: aString,
  tools: anObject,
  agent: anObject,
  authorize: ["a function; for a public server, () => ({ caller: null })", aFunction[1]],
  app: aFunction,
  origins: [
    'an array of origins with no path, such as ["https://example.com"]',
    (value) => isList(value) && value.every((each) => isString(each) && /^[a-z-]+:\/\/[^/*]+$/.test(each)),
  ],
  onError: aFunction,
  ...callLimits,
};

export function readOptions(options: McpServerOptions): Served {
  checkOptions("the options of mcpServer()", options, rules, ["name", "authorize"]);
  const { name, version = "1.0.0", description, tools: own = {}, agent, authorize, app, ...rest } = options;
  const { origins = [], onError = (error) => console.error(error), ...pool } = rest;
  // Only so that a wrong middleware is refused now, and not at the first call.
  mergeOptions(defaults(), pool, poolRules);

  let tools = mergeTools(undefined, own);
  if (agent) {
    if (tools.ask) throw configError('mcpServer() serves its agent as "ask". Rename your tool of that name.');
    tools = mergeTools(tools, { ask: subagent(agent, { description: description ?? `Gives a task to ${name}.` }) });
  }
  const names = Object.keys(tools);
  if (names.length === 0) throw configError('mcpServer() has nothing to serve. Give it "tools" or an "agent".');
  const idle = names.find((each) => !tools[each]?.execute);
  if (idle) throw configError(`mcpServer() cannot serve the tool "${idle}", which has no execute. Leave it out.`);
  return { name, version, description, tools, authorize, app, origins: [...origins], onError, pool };
}
