// What particular models refuse, on Chat Completions and Responses alike. These tables are kept apart from the
// adapter's, so that a mistake in one shows against the other.
import type { Incoming, Wire } from "./protocol.ts";
import { refuse } from "./rules.ts";

/** The levels of reasoning that each model takes. The first row that matches holds, and other models take any. */
const efforts: readonly (readonly [RegExp, string])[] = [
  [/^gpt-([34]|5-chat)/, ""],
  [/^gpt-5-pro/, "high"],
  [/^gpt-5\.\d-pro/, "medium high xhigh"],
  [/^gpt-5\.\d-chat/, "medium"],
  [/^(o\d|gpt-5(\.2)?-codex)/, "low medium high xhigh"],
  [/^gpt-5(-|$)/, "minimal low medium high"],
  [/^gpt-(5\.|6-sol|6-luna|6\.1-terra)/, "none low medium high xhigh max"],
  [/^gpt-6/, "low medium high xhigh max"],
  [/^grok-4\.[5-9]/, "low medium high xhigh"],
  [/^grok-4\.20.*reasoning/, ""],
  [/^mistral-large-4/, "low medium high"],
  [/^(mistral-large|ministral-\d+b|codestral)-(latest|\d{4})$/, ""],
  [/^(mistral-(small|medium)|magistral-\w+)-latest$/, "none high"],
];

export const isReasoningModel = (model: string): boolean => /^(o\d|gpt-[5-9](?!-chat))/.test(model);

function unsupported(name: string): never {
  return refuse(`Unsupported parameter: '${name}' is not supported with this model.`, {
    code: "unsupported_parameter",
  });
}

export function checkTuning({ body }: Incoming, effort: Wire): void {
  const taken = efforts.find(([name]) => name.test(body.model))?.[1];
  const field = body.input ? "reasoning.effort" : "reasoning_effort";
  if (effort != null && taken === "") unsupported(field);
  if (effort != null && taken && !taken.split(" ").includes(effort)) {
    refuse(`Unsupported value: '${field}' does not support '${effort}' with this model. Supported values: ${taken}.`, {
      code: "unsupported_value",
    });
  }
  // GPT-5.1 to 5.4 do not reason unless they are told to, and sampling settings are allowed while reasoning is off.
  const isOff = effort === "none" || (effort == null && /^gpt-5\.[1-4](?!-(pro|chat))/.test(body.model));
  if (!isReasoningModel(body.model) || isOff) return;
  for (const name of ["temperature", "top_p", "stop"]) if (body[name] != null && body[name] !== 1) unsupported(name);
}

/** From GPT-5.4 on, Chat Completions takes function tools only while the model does not reason. */
export function checkChatTools({ body: { model, tools, reasoning_effort } }: Incoming): void {
  if (!/^gpt-(5\.[4-9](?!-pro)|[6-9])/.test(model) || !tools?.some((tool: Wire) => tool.type === "function")) return;
  if ((reasoning_effort ?? (model.startsWith("gpt-5.4") ? "none" : "medium")) === "none") return;
  refuse(
    `Function tools with reasoning_effort are not supported for ${model} in /v1/chat/completions. To use function tools, use /v1/responses or set reasoning_effort to 'none'.`,
  );
}
