import type { Middleware, Tools } from "../core/index.ts";
import {
  assertValid,
  type CallOptions,
  checkOptions,
  type OptionsArgument,
  rules,
  toJson,
} from "../extension/index.ts";
import { configOf } from "./middleware.ts";
import { nameTools } from "./names.ts";
import type { ServerConfig } from "./options.ts";
import { openServer } from "./server-tools.ts";
import type { McpTool } from "./tool.ts";

/** The tools of the servers that `mcpTools` connected to. Close it when you are done. */
export interface McpTools<App = unknown> {
  /** For `runTools`, or an agent's `tools`. They act as the user who connected. */
  readonly tools: Tools<App>;
  /** What to tell a model about them. */
  readonly specs: readonly Readonly<{ name: string; description: string; inputSchema: Record<string, unknown> }>[];
  readonly close: () => Promise<void>;
}

/**
 * Connects now, for a loop of your own. It takes what `mcp()` returns, one or several. `signal` stops the connecting.
 *
 * @example
 * const { tools, specs, close } = await mcpTools(mcp({ url: "https://tracker.example.com/mcp" }));
 * try {
 *   console.log(await runTools(await askModel(specs), tools));
 * } finally {
 *   await close();
 * }
 */
export async function mcpTools<App = unknown>(
  servers: Middleware<App> | readonly Middleware<App>[],
  ...[options = {} as never]: OptionsArgument<App, Pick<CallOptions<NoInfer<App>>, "app" | "signal">>
): Promise<McpTools<App>> {
  checkOptions("the options of mcpTools()", options, { app: rules.anything, signal: rules.signal });
  const configs = new Set([servers].flat().map(configOf));
  for (const config of configs) assertValid("Each server of mcpTools()", config, ["made by mcp({ url })", Boolean]);
  const { app, signal = new AbortController().signal } = options;
  const ctx = Object.freeze({
    runId: crypto.getRandomValues(new Uint32Array(4)).join("-"),
    signal,
    app,
    session: undefined,
  });
  const opened = Array.from(configs, (config) => openServer(config as ServerConfig, ctx));
  const close = async (): Promise<void> => void (await Promise.all(opened.map((each) => each.close())));
  try {
    const named = nameTools(await Promise.all(opened.map(({ tools }) => tools)), []);
    // No prototype, so that a model which calls "constructor" finds nothing.
    const tools = Object.freeze(Object.assign(Object.create(null), named));
    return Object.freeze({ tools, specs: Object.freeze(Object.entries(named).map(specOf)), close });
  } catch (error) {
    await close();
    throw signal.aborted ? signal.reason : error;
  }
}

function specOf([name, { description, input }]: [string, McpTool]): McpTools["specs"][number] {
  const { $schema: _, ...inputSchema } = toJson(
    input["~standard"].jsonSchema?.input({ target: "draft-2020-12" }) ?? {},
  );
  return Object.freeze({ name, description: description.toWellFormed(), inputSchema });
}
