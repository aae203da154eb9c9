import type { JsonObject } from "../core/types/messages.ts";
import type { ModelRequest, Settings } from "../core/types/model.ts";
import { askForJson, unfit } from "../provider/schema.ts";
import type { Efforts, Quirks } from "./servers.ts";

/** OpenAI's reasoning models refuse `max_tokens` and `stop`, on whichever server. */
export function isReasoningModel(name: string): boolean {
  return /(^|\/)(o\d|gpt-[5-9](?!.*-chat))/.test(name);
}

/** The levels that a model lacks, and the nearest that it has. OpenAI's older families have their own. */
function effortsOf(model: string, quirks: Quirks): Efforts {
  if (/(^|\/)o\d|gpt-oss/.test(model)) return { none: "low", minimal: "low" };
  if (/gpt-5(-|$)/.test(model)) return { none: "minimal" };
  return quirks.efforts ?? { minimal: "low" };
}

export function effortOf(model: string, quirks: Quirks, { reasoning }: Settings): Settings["reasoning"] {
  // These models do not reason, and refuse to be told how much.
  if (!reasoning || /gpt-([34]|.*-chat)/.test(model)) return undefined;
  return effortsOf(model, quirks)[reasoning] ?? reasoning;
}

/** OpenAI's reasoning models refuse these unless their reasoning is off. */
export function samplingOf(
  model: string,
  quirks: Quirks,
  settings: Settings,
): { temperature?: number; top_p?: number } {
  const thinks = isReasoningModel(model) && effortOf(model, quirks, settings) !== "none";
  return thinks ? {} : { temperature: settings.temperature, top_p: settings.topP };
}

/** The tools, the choice among them and the schema to hold the model to, as far as the server can combine them. */
export function offerOf(
  quirks: Quirks,
  { tools, output, settings: { toolChoice } }: ModelRequest,
): Pick<ModelRequest, "tools" | "output"> & { choice: Settings["toolChoice"] } {
  for (const { name, inputSchema } of quirks.plainRoot ? tools : []) {
    const key = ["anyOf", "oneOf", "allOf"].find((key) => inputSchema[key]);
    if (key) throw unfit("OpenAI", `tools.${name}.input/${key}`, "Put it under a key of an object");
  }
  const named = typeof toolChoice === "object";
  // An unknown server may be of that kind too, and a step that must call a tool loses nothing without the schema.
  const toolsFirst = quirks.schemaOrTools || (!quirks.host && (named || toolChoice === "required"));
  const narrowed = named && quirks.llamacpp;
  return {
    tools: narrowed ? tools.filter(({ name }) => name === toolChoice.name) : tools,
    choice: narrowed ? "required" : toolChoice,
    output: toolsFirst && tools.length > 0 ? undefined : output,
  };
}

/** Adds the schema in words, for a server that may not hold the model to it. */
export function withSchema(instructions: string | undefined, schema: JsonObject | false | undefined): string {
  return [instructions, schema && askForJson(schema)].filter(Boolean).join("\n\n");
}
