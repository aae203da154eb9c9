// What each model does not take. A model that is not listed is sent what was asked for, and a tuning field that it
// then refuses is left out on a further try.
import type { Settings } from "../core/index.ts";

export type Effort = NonNullable<Settings["reasoning"]>;

export interface ModelFacts {
  /** The levels of reasoning that it takes. If there are none, it refuses the field. */
  readonly efforts?: readonly Effort[];
  /** One of OpenAI's reasoning models: no `max_tokens`, no `stop`, and no sampling settings unless reasoning is off. */
  readonly reasons?: boolean;
  /** On OpenAI's Chat Completions it takes function tools only with reasoning turned off. */
  readonly chatToolsNeedNoReasoning?: boolean;
  readonly noSampling?: boolean;
  readonly noStop?: boolean;
}

type Catalog = readonly (readonly [name: RegExp, facts: ModelFacts])[];

const ALWAYS_ON: readonly Effort[] = ["low", "medium", "high"];
export const USUAL_EFFORTS: readonly Effort[] = ["none", "low", "medium", "high"];

/** From the model catalogue of `@ai-sdk/openai` 4.0.133. Gateways and Azure deployments put a prefix on these names. */
const openai: Catalog = [
  [/gpt-oss/, { efforts: ALWAYS_ON }],
  [/gpt-4o.*-search/, { efforts: [], noSampling: true }],
  [/gpt-([34]|5-chat)/, { efforts: [] }],
  [/gpt-5-pro/, { reasons: true, efforts: ["high"] }],
  [/gpt-5\.\d+-pro/, { reasons: true, efforts: ["medium", "high"] }],
  [/gpt-5\.\d+-chat/, { reasons: true, efforts: ["medium"] }],
  [/(^|\/)o\d|gpt-5.*-codex/, { reasons: true, efforts: ALWAYS_ON }],
  [/gpt-5(?!\.)/, { reasons: true, efforts: ["minimal", "low", "medium", "high"] }],
  [/gpt-5\.[1-3]\b/, { reasons: true }],
  [/gpt-(5|6-sol|6-luna|6\.1-terra)/, { reasons: true, chatToolsNeedNoReasoning: true }],
  [/gpt-[6-9]/, { reasons: true, chatToolsNeedNoReasoning: true, efforts: ALWAYS_ON }],
];

/** From the model catalogue of `@ai-sdk/xai` 5.0.43, and xAI's guide to reasoning. Grok 4.20 is older than 4.5. */
const xai: Catalog = [
  [/^grok-(4\.[5-9]\b|[5-9])/, { efforts: ALWAYS_ON, noStop: true }],
  [/^grok-(4\.20.*reasoning|4(-|$)|code)/, { efforts: [], noStop: true }],
  [/^grok-3-mini/, { efforts: ["low", "high"], noStop: true }],
  [/^grok-[23]/, { efforts: [] }],
];

/** From the model catalogue of `@ai-sdk/mistral` 4.0.93. Its other models take `none` and `high`: see `servers`. */
const mistral: Catalog = [
  [/^mistral-large-4/, { efforts: ALWAYS_ON }],
  [/^(mistral-(large|code)|ministral-\d+b|codestral|voxtral)-/, { efforts: [] }],
  [/^zai-glm-(latest|5(?!-2))/, { efforts: ["low", "high"] }],
];

/** The first row that matches holds. */
export function factsAbout(model: string): ModelFacts {
  return [...openai, ...xai, ...mistral].find(([name]) => name.test(model))?.[1] ?? {};
}

/** The level that is nearest to the one wanted, and of two the higher. */
export function nearestEffort(wanted: Effort, efforts: readonly Effort[]): Effort | undefined {
  const order: readonly Effort[] = ["none", "minimal", "low", "medium", "high"];
  const distance = (effort: Effort): number => Math.abs(order.indexOf(effort) - order.indexOf(wanted));
  return efforts.toReversed().sort((a, b) => distance(a) - distance(b))[0];
}
