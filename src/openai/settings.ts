import type { Settings } from "../core/types/model.ts";
import type { Efforts, Quirks } from "./servers.ts";

/** OpenAI's reasoning models refuse `max_tokens` and `stop`, on whichever server. */
export function isReasoningModel(name: string): boolean {
  return /(^|\/)(o\d|gpt-[5-9](?!.*-chat))/.test(name);
}

/** OpenAI's families, each with the levels that it lacks and the nearest that it has. */
const families: readonly [RegExp, Efforts][] = [
  [/(^|\/)o\d|gpt-oss/, { none: "low", minimal: "low" }],
  [/gpt-5(-|$)/, { none: "minimal" }],
  [/gpt-[5-9]/, { minimal: "low" }],
];

export function effortOf(model: string, quirks: Quirks, { reasoning }: Settings): Settings["reasoning"] {
  // These models do not reason, and refuse to be told how much.
  if (!reasoning || /gpt-([34]|.*-chat)/.test(model)) return undefined;
  return (families.find(([pattern]) => pattern.test(model))?.[1] ?? quirks.efforts)?.[reasoning] ?? reasoning;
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
