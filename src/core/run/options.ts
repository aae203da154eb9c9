import { configError } from "../error.ts";
import { aSchema, describe } from "../tools/schema.ts";
import { HOOKS, mergeTools, type ToolSet } from "../tools/tool.ts";
import type { Agent, AgentOptions, Budget } from "../types/agent.ts";
import {
  aBoolean,
  aCount,
  aFunction,
  aList,
  aModel,
  aNumber,
  anAmount,
  anObject,
  anything,
  aPositive,
  aSignal,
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
  budget: orFunction(anObject),
  ...poolRules,
};

export const callRules: Rules = {
  signal: aSignal,
  app: anything,
  onEvent: aFunction,
};

export const runRules: Rules = { ...agentRules, ...callRules, history: aList, parent: anything };

export const settingRules: Rules = {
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
  "an object with a run, model or tool function, or with prepareTurn, activeTools, onEvent or onUsage",
  (value) => isObject(value) && HOOKS.some((hook) => isFunction(value[hook])),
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
  if (budget && !isFunction(budget)) merged.budget = checkedBudget(budget);
  return Object.freeze(merged) as Options;
}

export function checkedBudget(budget: unknown): Budget {
  checkOptions("budget", budget, { tokens: anAmount, cost: anAmount, ms: anAmount });
  return { ...(budget as Budget) };
}

/** A brand on an agent. It is registered, since an app may hold two copies of the package. */
export const agentBrand: unique symbol = Symbol.for("isolane.agent");

export interface AgentBrand {
  readonly options: Options;
  readonly methods: Pick<Agent, "run" | "stream" | "resume">;
}

/** Whether `agent()` made it, and nobody has put a method of their own in the place of one that runs it. */
export function isPlainAgent(value: unknown): boolean {
  const brand: AgentBrand | undefined = Object(value)[agentBrand];
  const agent = value as Record<string, unknown>;
  return brand !== undefined && Object.entries(brand.methods).every(([name, method]) => agent[name] === method);
}

/** For those who run an agent without calling its methods. A guard in one of those would be skipped, so it is refused. */
export function resolvedOptionsOf(value: unknown, subject: string): Options {
  assertValid(subject, value, ["an agent, made by agent()", (given) => agentBrand in Object(given)]);
  if (isPlainAgent(value)) return (value as { [agentBrand]: AgentBrand })[agentBrand].options;
  throw configError(
    `${subject} has a run, stream or resume of its own, which would be skipped here. ` +
      "Put that code in a middleware: agent.with({ middleware: [{ run }] }).",
  );
}
