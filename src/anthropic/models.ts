import type { FileSupport, SchemaDialect } from "../provider/index.ts";

// What Anthropic's API and each of its models take.
// Sources: the model catalogue of @ai-sdk/anthropic 3.0.146, and Anthropic's guides to vision and PDF support.

export interface ModelFacts {
  /** The default for `max_tokens`, which every request must state. */
  readonly outputTokens: number;
  /** `adaptive` and `always` take an effort, and `always` cannot be turned off. */
  readonly thinking: "none" | "budget" | "adaptive" | "always";
  /** It takes `temperature` or `top_p`. */
  readonly sampling: boolean;
  /** It takes a `tool_choice` that forces a call. */
  readonly forcedTools: boolean;
  /** How it is held to an `output` schema. A compatible server may ignore `output_config`, and so gets both. */
  readonly output: "schema" | "prompt" | "both";
}

/** A name that gives no generation, such as a compatible server's. */
const unknownModel: ModelFacts = {
  outputTokens: 8192,
  thinking: "budget",
  sampling: true,
  forcedTools: true,
  output: "both",
};

/** Each row changes the facts for its generation and all later ones, of the families that it names or of all. */
const changes: readonly (readonly [since: number, facts: Partial<ModelFacts>, families?: RegExp])[] = [
  [2, { outputTokens: 4096, thinking: "none", output: "prompt" }],
  [3.5, { outputTokens: 8192 }],
  [3.7, { outputTokens: 32_000, thinking: "budget" }],
  [4.5, { output: "schema" }],
  [4.6, { thinking: "adaptive" }],
  [4.7, { sampling: false }],
  [0, { thinking: "always", sampling: false }, /fable|mythos/],
  [5.1, { thinking: "always", forcedTools: false }, /^(?!.*haiku)/],
];

export function factsOf(model: string): ModelFacts {
  const [, major = 0, minor = 0] = /claude-(?:[a-z]+-)?(\d)(?:[-.](\d)(?!\d))?/.exec(model) ?? [];
  const generation = Number(`${major}.${minor}`);
  const applying = changes.filter(([since, , families]) => generation >= since && (families?.test(model) ?? true));
  return Object.assign({}, unknownModel, ...applying.map(([, facts]) => facts));
}

const imagesAndPdf = /^(image\/(png|jpeg|gif|webp)|application\/pdf)$/;

/** The most images in a request differs by model, and is learnt from a refusal. */
export const files: FileSupport = {
  inline: imagesAndPdf,
  remote: imagesAndPdf,
  urls: /^https?:/,
  maxImageSize: 10 * 2 ** 20,
  // A request holds 32 MB, the rest of the conversation included.
  maxTotalSize: 30e6,
};

export const schemas: SchemaDialect = { propertyNames: /^[\w.-]{1,64}$/ };
