import { configError } from "../error.ts";
import { isList, isObject } from "./json.ts";

/** What a value must be, in words, and the test for it. */
export type Rule = readonly [expected: string, test: (value: unknown) => boolean];
/** The rule for each option that `checkOptions` is to accept, by its name. */
export type Rules = Readonly<Record<string, Rule>>;

export const isString = (value: unknown): value is string => typeof value === "string";
export const isFunction = (value: unknown): value is (...values: never[]) => unknown => typeof value === "function";
const isNumber = (value: unknown): value is number => typeof value === "number" && !Number.isNaN(value);

export const aString: Rule = ["a string", isString];
export const aFunction: Rule = ["a function", isFunction];
export const aBoolean: Rule = ["true or false", (value) => typeof value === "boolean"];
export const anObject: Rule = ["an object", isObject];
export const aList: Rule = ["an array", isList];
export const aNumber: Rule = ["a number", isNumber];
export const aPositive: Rule = ["a number above 0", (value) => isNumber(value) && value > 0];
export const anAmount: Rule = ["a number, 0 or more", (value) => isNumber(value) && value >= 0];
export const aSignal: Rule = ["an AbortSignal", (value) => isFunction((value as AbortSignal)?.addEventListener)];
export const aModel: Rule = [
  'a model, such as openaiResponses("gpt-5"), openaiChat(name, { baseURL }) or aiSdkModel(model)',
  (value) => isFunction((value as { generate?: unknown })?.generate),
];
export const anything: Rule = ["", () => true];

export function aCount(least: number): Rule {
  return [`a whole number, ${least} or more`, (value) => isNumber(value) && value >= least && !(value % 1)];
}

export function oneOf(...choices: readonly string[]): Rule {
  return [`one of ${choices.join(", ")}`, (value) => choices.includes(value as string)];
}

export function orFunction([expected, test]: Rule): Rule {
  return [`${expected}, or a function`, (value) => isFunction(value) || test(value)];
}

/** The error names the value's kind and never its text, which may be a key. */
export function assertValid(subject: string, value: unknown, [expected, test]: Rule): void {
  if (test(value)) return;
  const got = isList(value) ? "array" : value == null || typeof value === "number" ? value : typeof value;
  throw configError(`${subject} must be ${expected} (got ${got}).`);
}

/** `assertValid` for one field. The error's words are put together only if it fails. */
export function assertField(subject: string, values: object, key: string, rule: Rule): void {
  const value = (values as Record<string, unknown>)[key];
  const [, test] = rule;
  if (!test(value)) assertValid(`${subject}.${key}`, value, rule);
}

/** Refuses unknown keys too, since a misspelt option would otherwise do nothing in silence. */
export function checkOptions(subject: string, values: unknown, rules: Rules, required: readonly string[] = []): void {
  assertValid(subject, values, anObject);
  const given = values as Record<string, unknown>;
  for (const key of [...Object.keys(given).filter((key) => given[key] !== undefined), ...required]) {
    if (!Object.hasOwn(rules, key)) {
      throw configError(`Unknown key "${key}" in ${subject}. Use one of: ${Object.keys(rules).join(", ")}.`);
    }
    assertValid(`"${key}" in ${subject}`, given[key], rules[key] as Rule);
  }
}

/** The common rules, for `checkOptions` and `assertValid`. */
export const rules = {
  anything,
  array: aList,
  boolean: aBoolean,
  function: aFunction,
  nonNegative: anAmount,
  number: aNumber,
  object: anObject,
  positive: aPositive,
  string: aString,
  model: aModel,
  signal: aSignal,
  integer: aCount,
  oneOf,
  orFunction,
} as const;
