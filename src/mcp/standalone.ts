import { callRules } from "../core/run/options.ts";
import { mergeTools, specsOf } from "../core/tools/tool.ts";
import type { CallOptions, Middleware, OptionsArgument } from "../core/types/agent.ts";
import type { Tools } from "../core/types/tools.ts";
import { assertValid, checkOptions, type Rule } from "../core/util/check.ts";
import { newId } from "../core/util/id.ts";
import { remoteOf } from "./middleware.ts";
import { nameTools } from "./names.ts";
import { open } from "./open.ts";
import type { Remote } from "./options.ts";

export interface McpTools<App = unknown> {
  /** For `runTools`, or an agent's `tools`. They act as the user who connected. */
  readonly tools: Tools<App>;
  /** What to tell a model about them. */
  readonly specs: readonly Readonly<{ name: string; description: string; inputSchema: Record<string, unknown> }>[];
  readonly close: () => Promise<void>;
}

/** Connects now, for a loop of your own. It takes what `mcp()` returns, one or several. `signal` stops the connecting. */
export async function mcpTools<App = unknown>(
  servers: Middleware<App> | readonly Middleware<App>[],
  ...[options = {} as never]: OptionsArgument<App, Pick<CallOptions<NoInfer<App>>, "app" | "signal">>
): Promise<McpTools<App>> {
  checkOptions("the options of mcpTools()", options, { app: callRules.app as Rule, signal: callRules.signal as Rule });
  const remotes = new Set([servers].flat().map(remoteOf));
  for (const remote of remotes) assertValid("Each server of mcpTools()", remote, ["made by mcp({ url })", Boolean]);
  const { app, signal = new AbortController().signal } = options;
  const ctx = Object.freeze({ runId: newId(), signal, app, session: undefined });
  const opened = Array.from(remotes, (remote) => open(remote as Remote, ctx));
  const close = async (): Promise<void> => void (await Promise.all(opened.map((each) => each.close())));
  try {
    const tools = mergeTools(undefined, nameTools(await Promise.all(opened.map(({ offer }) => offer)), []));
    return Object.freeze({ tools, specs: specsOf(tools), close });
  } catch (error) {
    await close();
    throw signal.aborted ? signal.reason : error;
  }
}
