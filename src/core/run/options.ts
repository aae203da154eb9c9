import { aSchema, describe } from "../tools/schema.ts";
import { mergeTools, type ToolSet } from "../tools/tool.ts";
import type { AgentOptions } from "../types/agent.ts";
import type { Model } from "../types/model.ts";
import {
  aBoolean,
  aCount,
  aFunction,
  aList,
  aNumber,
  anAmount,
  anObject,
  anything,
  aPositive,
  aString,
  assertValid,
  checkOptions,
  isFunction,
  isString,
  oneOf,
  orFunction,
  type Rule,
  type Rules,
} from "../util/check.ts";
import { frozenJson, isList, isObject } from "../util/json.ts";

type Defaulted = Exclude<keyof ReturnType<typeof defaults>, "tools">;

/** Checked, frozen, and owned by isolane: nothing in it but functions, schemas and models is the caller's. */
export type Options = Omit<AgentOptions, "tools"> &
  Required<Pick<AgentOptions, Defaulted>> & { readonly tools: ToolSet };

export function defaults() {
  return {
    tools: mergeTools(undefined, {}),
    settings: Object.freeze({}),
    headers: Object.freeze({}),
    middleware: [],
    concurrency: 4,
    maxSteps: 20,
    retries: 2,
    idleTimeoutMs: 300_000,
    abortGraceMs: 500,
    maxResultChars: 200_000,
  };
}

export const aModel: Rule = ['a model, such as openaiChat("gpt-5")', (value) => isFunction((value as Model)?.generate)];

export const poolRules: Rules = {
  concurrency: aNumber,
  toolTimeoutMs: aPositive,
  abortGraceMs: anAmount,
  maxResultChars: aCount(1),
  needsApproval: aFunction,
  middleware: aList,
};

export const agentRules: Rules = {
  model: orFunction(aModel),
  instructions: orFunction(aString),
  tools: ["an object, with each tool under its name", isObject],
  settings: anObject,
  headers: [
    "an object of strings",
    (value) => isObject(value) && !("append" in value) && Object.values(value).every(isString),
  ],
  output: aSchema,
  maxSteps: aCount(1),
  answerAtLimit: aBoolean,
  retries: aCount(0),
  idleTimeoutMs: aPositive,
  budget: anObject,
  ...poolRules,
};

export const callRules: Rules = {
  signal: ["an AbortSignal", (value) => isFunction((value as AbortSignal)?.addEventListener)],
  app: anything,
  onEvent: aFunction,
};

export const runRules: Rules = { ...agentRules, ...callRules, history: aList };

const settingRules: Rules = {
  temperature: anAmount,
  topP: anAmount,
  maxOutputTokens: aCount(1),
  stop: ["an array of strings", (value) => isList(value) && value.every(isString)],
  toolChoice: [
    "auto, none, required or { name }",
    (value) => (isObject(value) ? isString(value.name) : /^(auto|none|required)$/.test(String(value))),
  ],
  reasoning: oneOf("none", "minimal", "low", "medium", "high"),
  cache: aBoolean,
};

const aMiddleware: Rule = [
  "an object with a run, model or tool function",
  (value) => isObject(value) && [value.run, value.model, value.tool].some(isFunction),
];

/** Lays `given` over `base` in a new object: `tools`, `settings` and `headers` merge by key, and `middleware` appends. */
export function mergeOptions(base: Partial<Options>, given: object, rules: Rules): Options {
  checkOptions("the options", given, rules);
  const merged: Record<string, unknown> = { ...base };
  for (const [key, value] of Object.entries(given)) {
    if (value !== undefined && key in agentRules) merged[key] = value;
  }
  const { tools, settings, headers, middleware, budget, output } = given as Partial<AgentOptions>;
  if (tools) merged.tools = mergeTools(base.tools, tools);
  if (headers) merged.headers = Object.freeze({ ...base.headers, ...headers });
  if (output) describe(output);
  if (settings) {
    checkOptions("settings (a provider's own go in its adapter's body)", settings, settingRules);
    merged.settings = frozenJson({ ...base.settings, ...settings });
  }
  if (middleware) {
    for (const each of middleware) assertValid("Each middleware", each, aMiddleware);
    merged.middleware = [...(base.middleware ?? []), ...middleware];
  }
  if (budget) {
    checkOptions("budget", budget, { tokens: anAmount, cost: anAmount, ms: anAmount });
    merged.budget = { ...budget };
  }
  return Object.freeze(merged) as Options;
}
