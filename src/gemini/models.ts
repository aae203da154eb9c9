import type { FileSupport, SchemaDialect } from "../provider/index.ts";

// What the Gemini API and each of its models take.
// Sources: the model catalogue of @ai-sdk/google 3.0.152, the types of @google/genai, and public reports of refusals.

export interface ModelFacts {
  /** It takes `systemInstruction`. Otherwise the instructions open the first user turn. */
  readonly systemInstruction: boolean;
  /** Where it can be held to an `output` schema. Elsewhere it is asked in words. */
  readonly jsonMode: "never" | "without-tools" | "always";
  /** How it is told how much to think. */
  readonly thinking: "none" | "budget" | "level";
  /** The least thinking that it takes, where that is not none or `minimal`. */
  readonly leastBudget?: number;
  readonly leastLevel?: "low";
  readonly lacksMediumLevel?: boolean;
  /** It demands signed calls, takes files inside a result, and can use Google's own tools beside functions. */
  readonly gemini3Tools: boolean;
}

const oldest: ModelFacts = {
  systemInstruction: true,
  jsonMode: "without-tools",
  thinking: "none",
  gemini3Tools: false,
};

/** Each row changes the facts for its generation and all later ones, of the models that it names or of all. */
const changes: readonly (readonly [since: number, facts: Partial<ModelFacts>, models?: RegExp])[] = [
  [2.5, { thinking: "budget" }],
  [2.5, { leastBudget: 128, leastLevel: "low" }, /pro/],
  [3, { thinking: "level", jsonMode: "always", gemini3Tools: true }],
  [3, { lacksMediumLevel: true }, /gemini-3-pro/],
  [3.7, { leastLevel: "low" }],
  [0, { thinking: "none", jsonMode: "never" }, /gemini-2\.\d-.*(image|tts)/],
  [0, { systemInstruction: false }, /gemma-/i],
  [0, { jsonMode: "never", thinking: "none", gemini3Tools: false }, /gemma-[23]/i],
];

export function factsOf(model: string): ModelFacts {
  // An alias such as "gemini-flash-latest" stands for a recent model.
  const generation = Number(/gemini-(?:robotics-er-)?(\d+(\.\d+)?)/.exec(model)?.[1] ?? Infinity);
  const applying = changes.filter(([since, , models]) => generation >= since && (models?.test(model) ?? true));
  return Object.assign({}, oldest, ...applying.map(([, facts]) => facts));
}

export const files: FileSupport = {
  inline: /^(image\/(png|jpeg|webp|hei[cf])|application\/pdf|(audio|video)\/[\w.+-]+)$/,
  remote: /^(image\/(png|jpeg|webp|hei[cf])|application\/(pdf|json)|(audio|video|text)\/[\w.+-]+)$/,
  inReplies: true,
  // A request holds 20 MB on some of Google's endpoints.
  maxTotalSize: 19e6,
};

export const schemas: SchemaDialect = { bareRefs: true };
