import { configError } from "../error.ts";
import type { ToolSpec } from "../types/model.ts";
import type { SomeTool, Tool, ToolDefinition, Tools, ToolTypes } from "../types/tools.ts";
import {
  aBoolean,
  aFunction,
  aPositive,
  aString,
  checkOptions,
  isFunction,
  orFunction,
  type Rules,
} from "../util/check.ts";
import { memo } from "../util/memo.ts";
import { aSchema, describe } from "./schema.ts";

const toolRules: Rules = {
  description: aString,
  input: aSchema,
  execute: aFunction,
  needsApproval: orFunction(aBoolean),
  timeoutMs: aPositive,
  idempotent: aBoolean,
  exclusive: aBoolean,
  endsRun: aBoolean,
  background: orFunction(aBoolean),
  approvalTimeoutMs: aPositive,
  resumable: aBoolean,
  selectAgent: aFunction,
};

export const HOOKS = ["run", "model", "tool", "prepareTurn", "activeTools", "onEvent", "onUsage"] as const;

function checked<T extends SomeTool<never>>(subject: string, definition: T): T {
  if (isFunction(definition) || HOOKS.some((hook) => hook in Object(definition))) {
    throw configError(
      `Make ${subject} with tool(), or from an agent with subagent(). mcp() and skills() go in middleware.`,
    );
  }
  checkOptions(subject, definition, toolRules, ["input"]);
  const { background, endsRun, exclusive, execute } = definition;
  if (background && (endsRun || exclusive || !execute)) {
    throw configError(`"background" in ${subject} needs "execute", and cannot go with "endsRun" or "exclusive".`);
  }
  if (describe(definition.input).type !== "object") {
    throw configError(`"input" in ${subject} must describe an object. Wrap it: z.object({ value: … }).`);
  }
  return Object.freeze({ ...definition });
}

/**
 * Defines a function that the model may call. Its input is checked against the schema, which also types `execute`. The
 * tool's name is its key in the agent's `tools`.
 *
 * @example
 * const weather = tool({
 *   description: "The weather in a city",
 *   input: z.object({ city: z.string() }),
 *   execute: ({ city }, { signal }) => lookUpWeather(city, signal),
 * });
 */
export function tool<Input, App = unknown, Written = unknown, Progress = unknown, Returned = unknown>(
  definition: ToolDefinition<Input, App, Written, Progress, Returned>,
): Tool<Input, App, ToolTypes<Written, Progress, Returned>> {
  return checked("a tool", definition);
}

export type ToolSet = Readonly<Record<string, SomeTool>>;

/** A new set with no prototype, so that a model which calls "constructor" finds nothing. */
export function mergeTools(base: ToolSet | undefined, added: Tools): ToolSet {
  const tools: Record<string, SomeTool> = Object.assign(Object.create(null), base);
  // A middleware in the place of the tools has functions for values, which `checked` explains.
  for (const [name, value] of Object.entries(added)) if (isFunction(value)) checked(`the tool "${name}"`, value);
  for (const [name, definition] of Object.entries(added)) {
    if (!/^[a-zA-Z_][\w-]{0,63}$/.test(name)) {
      throw configError(
        `Rename the tool "${name}": use up to 64 of a-z, A-Z, 0-9, _ and -, starting with a letter or _.`,
      );
    }
    if (definition === undefined) delete tools[name];
    else tools[name] = checked(`the tool "${name}"`, definition);
  }
  return Object.freeze(tools);
}

export const specsOf = /* @__PURE__ */ memo((tools: ToolSet): readonly ToolSpec[] =>
  Object.freeze(
    Object.entries(tools).map(([name, { description = "", input }]) =>
      Object.freeze({ name, description: description.toWellFormed(), inputSchema: describe(input) }),
    ),
  ),
);
