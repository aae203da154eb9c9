import { type Context, type Middleware, type Tools, type Turn, tool, toolResult } from "../core/index.ts";
import { assertValid, checkOptions, type Dynamic, rules, scopeOf, stringFields } from "../extension/index.ts";
import { perRun, toolNames } from "./options.ts";
import { clip } from "./text.ts";
import { rankTools } from "./tool-ranking.ts";
import { extendTurn, planLimits, resultData } from "./turn.ts";

/** The options of `toolSearch`. */
export interface ToolSearchOptions<App = unknown> {
  /** The tools that are offered without a search, by the names that the model sees. Default: none. */
  readonly always?: Dynamic<readonly string[], App>;
  /** How many tools one search finds at most. Default 5. */
  readonly limit?: number;
}

const MAX_QUERY_CHARS = 500;
const SUMMARY_CHARS = 200;

/**
 * Offers only `always` and `find_tools`, for an agent with more tools than are worth sending. What a search finds is
 * offered from the next turn on, in later runs too.
 *
 * @example
 * agent({ model, middleware: [mcp({ url }), toolSearch({ always: ["whoami"] })] });
 */
export function toolSearch<App = unknown>(options: Dynamic<ToolSearchOptions<App>, App> = {}): Middleware<App> {
  const known = { always: rules.orFunction(toolNames), limit: rules.integer(1) };
  const optionsFor = perRun(options, (value) => checkOptions("the options of toolSearch()", value, known));
  /** All the tools of a run's current turn, offered or not. */
  const stateOf = (ctx: Context): { tools: Tools<App> } => scopeOf(ctx).state(optionsFor, () => ({ tools: {} }));

  const find_tools = tool<{ query: string }, App>({
    description:
      "Searches for tools. You have many more than are listed, so search before you say that you cannot do " +
      "something. The tools that it finds can be called from your next turn on.",
    input: stringFields({ query: "A few keywords for one action, such as: create calendar event. Or a tool's name." }),
    idempotent: true,
    async execute({ query }, ctx) {
      if (!query.trim() || query.length > MAX_QUERY_CHARS) {
        throw new Error(`the query must have 1 to ${MAX_QUERY_CHARS} characters. Give a few keywords`);
      }
      const { limit = 5 } = await optionsFor(ctx);
      const catalog = Object.entries(stateOf(ctx).tools).flatMap(([name, each]) =>
        each && name !== "find_tools" ? { name, description: each.description ?? "" } : [],
      );
      const found = rankTools(catalog, query).slice(0, limit);
      const lines = found.map(({ name, description }) => `${name}: ${summaryOf(description)}`);
      const heading = isAllowed(ctx, found) ? "You can now call:" : "Found, though some need an approved plan first:";
      const miss = `None of the ${catalog.length} tools matches. Try other words.`;
      const content = found.length > 0 ? [heading, ...lines].join("\n") : miss;
      return toolResult({ content, data: { tools: found.map(({ name }) => name) } });
    },
  });

  return {
    reach: "agent",
    prepareTurn: (turn) => extendTurn(turn, "toolSearch()", { find_tools }),
    async activeTools(turn, ctx) {
      stateOf(ctx).tools = turn.tools;
      // A tool that is hidden while the model may not search could never be reached.
      if (!isAllowed(ctx, [{ name: "find_tools" }])) return Object.keys(turn.tools);
      const { always = [] } = await optionsFor(ctx);
      const listed = typeof always === "function" ? await always(ctx) : always;
      assertValid('"always" in the options of toolSearch()', listed, toolNames);
      return ["find_tools", "propose_plan", ...listed, ...toolsInUse(turn, ctx)];
    },
  };
}

function summaryOf(description: string): string {
  return clip(description.trim().replace(/\s+/g, " "), SUMMARY_CHARS);
}

/** Whether plan mode lets all of these run in the current turn. */
function isAllowed(ctx: Context, tools: readonly { name: string }[]): boolean {
  return [...planLimits(ctx).values()].every((allowed) => tools.every(({ name }) => allowed.includes(name)));
}

/** The tools that were found, that wait for an answer, or that `toolChoice` demands. */
function toolsInUse<App>({ messages, settings }: Turn<App>, ctx: Context): string[] {
  const found = messages.flatMap((message) => (resultData(message, "find_tools")?.tools ?? []) as string[]);
  const waiting = scopeOf(ctx).messages.flatMap((message) =>
    message.role === "tool" && message.status === "pending" ? message.name : [],
  );
  const demanded = typeof settings.toolChoice === "object" ? [settings.toolChoice.name] : [];
  return [...new Set([...found, ...waiting, ...demanded])];
}
