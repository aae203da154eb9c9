// What a request means for a given model and server, before either protocol spells it.
import type { Message, ModelRequest, Settings } from "../core/index.ts";
import type { JsonObject } from "../extension/index.ts";
import { askForJson, legalId } from "../provider/index.ts";
import { type Effort, nearestEffort, USUAL_EFFORTS } from "./models.ts";
import type { Target } from "./target.ts";

const forcesTool = ({ toolChoice }: Settings): boolean => typeof toolChoice === "object" || toolChoice === "required";

/** The level of reasoning to send, if any. */
export function effortOf({ facts, quirks }: Target, { settings, tools }: ModelRequest): Effort | undefined {
  if (quirks.forcedToolNeedsNoReasoning && tools.length > 0 && forcesTool(settings)) return "none";
  return settings.reasoning && nearestEffort(settings.reasoning, facts.efforts ?? quirks.efforts ?? USUAL_EFFORTS);
}

export function samplingOf(
  { facts }: Target,
  { temperature, topP }: Settings,
  effort: Effort | undefined,
): { temperature?: number; top_p?: number } {
  return facts.noSampling || (facts.reasons && effort !== "none") ? {} : { temperature, top_p: topP };
}

/** The tools, the choice among them and the schema to hold the model to, as far as the server can combine them. */
export function toolsAndOutput(
  { quirks }: Target,
  { tools, output, settings }: ModelRequest,
): Pick<ModelRequest, "tools" | "output"> & Pick<Settings, "toolChoice"> {
  const { toolChoice } = settings;
  // An unknown server may not combine them either, and a step that must call a tool loses nothing without the schema.
  const dropsSchema = tools.length > 0 && (quirks.schemaOrTools || (!quirks.host && forcesTool(settings)));
  const schema = dropsSchema ? undefined : output;
  if (quirks.llamacpp && typeof toolChoice === "object")
    return { tools: tools.filter(({ name }) => name === toolChoice.name), toolChoice: "required", output: schema };
  return { tools, toolChoice, output: schema };
}

/**
 * The system prompt and the messages after it, in an order that the model takes. `schema` is asked for in words, for
 * a server that may not hold the model to it.
 */
export function promptOf(
  { template }: Target,
  { instructions, messages }: Pick<ModelRequest, "instructions" | "messages">,
  schema: JsonObject | undefined,
): { system: string; messages: readonly Message[] } {
  const system = [instructions, schema && askForJson(schema)].filter(Boolean).join("\n\n");
  return template ? template.fit(system, messages) : { system, messages };
}

/** A call's id in a form that the model takes. */
export function callIdFor({ template }: Target, id: string, usual?: RegExp): string {
  return legalId(id, template?.rules.shortIds ? /^[a-z\d]{9}$/i : usual);
}
