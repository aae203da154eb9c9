import { AgentError } from "../core/index.ts";
import { assertValid, checkOptions, type Rule, rules, toJson } from "../extension/index.ts";
import { asText, isRecord, shorten, stableJson } from "./text.ts";
import type { CallMade, Case, Score, Scorer } from "./types.ts";

type Wanted = string | RegExp | readonly (string | RegExp)[];

/** A tool's name, or its name and the fields that its input must have. */
type WantedCall = string | Readonly<{ name: string; input?: unknown }>;

const MAX_REASON_CHARS = 300;

const isPattern = (value: unknown): boolean => (typeof value === "string" && value !== "") || value instanceof RegExp;
const somePatterns: Rule = [
  "a string that is not empty, a RegExp, or an array of them",
  (value) => (Array.isArray(value) ? value.length > 0 && value.every(isPattern) : isPattern(value)),
];
const someCalls: Rule = [
  'an array of calls, such as ["search", { name: "refund", input: { order: "A-17" } }]',
  (value) => Array.isArray(value) && value.every((call) => typeof (isRecord(call) ? call.name : call) === "string"),
];

function fail(reason: string): Score {
  return { score: false, reason: shorten(reason, MAX_REASON_CHARS) };
}

/** `scorers: { exact: outputEquals }` would otherwise fail on every run, with no word of why. */
function refuseUncalled(name: string, argument: unknown): void {
  if (isRecord(argument) && "output" in argument && "result" in argument)
    throw new AgentError("config", `${name} makes a scorer, and must be called: ${name}(…).`);
}

/**
 * A scorer that passes if the output is the case's `expected`. The order of keys does not count, nor does white space
 * around a text.
 *
 * @example
 * await evaluate(labeller, [{ input: "I was charged twice", expected: { topic: "billing" } }], {
 *   scorers: { label: outputEquals() },
 * });
 */
export function outputEquals(): Scorer<unknown>;
export function outputEquals(mistaken?: unknown): Scorer<unknown> {
  refuseUncalled("outputEquals", mistaken);
  return function outputEquals({ output, expected }) {
    if (expected === undefined) throw new AgentError("config", 'outputEquals() needs a case with "expected".');
    const same =
      typeof output === "string"
        ? output.trim() === asText(expected).trim()
        : stableJson(output) === stableJson(expected);
    return same || fail(`Expected ${asText(expected)}`);
  };
}

/**
 * A scorer that passes if the output holds each of these texts, in any letter case, and matches each of these
 * patterns. With no argument it looks for the case's `expected`.
 *
 * @example
 * const scorers = { correct: outputIncludes(), cites: outputIncludes(/\[\d+\]/) };
 */
export function outputIncludes(wanted?: Wanted): Scorer<unknown> {
  refuseUncalled("outputIncludes", wanted);
  if (wanted !== undefined) assertValid("The argument of outputIncludes()", wanted, somePatterns);
  return function outputIncludes({ output, expected }) {
    const patterns = wanted ?? (typeof expected === "number" ? String(expected) : expected);
    assertValid('For outputIncludes(), the case\'s "expected"', patterns, somePatterns);
    const text = asText(output);
    const missing = [patterns as Wanted].flat().filter((pattern) => !includes(text, pattern));
    return missing.length === 0 || fail(`Missing: ${missing.join(", ")}`);
  };
}

function includes(text: string, pattern: string | RegExp): boolean {
  // Unlike `test`, `search` keeps no position in a global pattern from one run to the next.
  if (typeof pattern !== "string") return text.search(pattern) >= 0;
  return text.normalize().toLowerCase().includes(pattern.normalize().toLowerCase());
}

/**
 * A scorer that passes if the model made each of these calls. An `input` lists the fields that matter. With `only` it
 * may make no other call, and with `inOrder` it must make them in this order. A function gives the calls for each
 * case, or `undefined` where the scorer does not apply.
 *
 * @example
 * const scorers = {
 *   refunds: calledTools(["find_order", { name: "refund", input: { order: "A-17" } }], { inOrder: true }),
 *   usesNoTool: calledTools([], { only: true }),
 * };
 */
export function calledTools<C extends Case = Case>(
  wanted: readonly WantedCall[] | ((given: C) => readonly WantedCall[] | undefined),
  options: { readonly only?: boolean; readonly inOrder?: boolean } = {},
): Scorer<unknown, C> {
  refuseUncalled("calledTools", wanted);
  assertValid("The first argument of calledTools()", wanted, rules.orFunction(someCalls));
  checkOptions("the options of calledTools()", options, { only: rules.boolean, inOrder: rules.boolean });
  const { only, inOrder } = options;
  return function calledTools({ calls, case: given }) {
    const list = typeof wanted === "function" ? wanted(given) : wanted;
    if (list === undefined) return null;
    assertValid("What the function of calledTools() gives", list, someCalls);
    const missing = inOrder ? firstMissingInOrder(list, calls) : firstMissing(list, calls);
    const made = `The calls were: ${calls.map(describeCall).join(", ") || "none"}.`;
    if (missing !== undefined)
      return fail(`No call ${describeCall(missing)}${inOrder ? " in its place" : ""}. ${made}`);
    return !only || calls.length === list.length || fail(`There were other calls too. ${made}`);
  };
}

function describeCall(call: WantedCall): string {
  if (typeof call === "string") return call;
  return call.input === undefined ? call.name : `${call.name}(${asText(call.input)})`;
}

function firstMissingInOrder(wanted: readonly WantedCall[], calls: readonly CallMade[]): WantedCall | undefined {
  let found = 0;
  for (const call of calls) if (found < wanted.length && fits(wanted[found] as WantedCall, call)) found++;
  return wanted[found];
}

/** Each call satisfies one wanted call. A loose one gives up its call to a stricter one if it can take another. */
function firstMissing(wanted: readonly WantedCall[], calls: readonly CallMade[]): WantedCall | undefined {
  const holders = new Map<CallMade, WantedCall>();
  function assign(each: WantedCall, tried: Set<CallMade>): boolean {
    return calls.some((call) => {
      if (tried.has(call) || !fits(each, call)) return false;
      tried.add(call);
      const holder = holders.get(call);
      if (holder !== undefined && !assign(holder, tried)) return false;
      holders.set(call, each);
      return true;
    });
  }
  return wanted.find((each) => !assign(each, new Set()));
}

function fits(wanted: WantedCall, call: CallMade): boolean {
  if (typeof wanted === "string") return wanted === call.name;
  return wanted.name === call.name && hasFields(call.input, wanted.input);
}

function hasFields(actual: unknown, wanted: unknown): boolean {
  if (wanted === undefined) return true;
  if (wanted instanceof RegExp) return typeof actual === "string" && includes(actual, wanted);
  if (Array.isArray(wanted)) {
    return (
      Array.isArray(actual) &&
      actual.length === wanted.length &&
      wanted.every((each, at) => hasFields(actual[at], each))
    );
  }
  if (!isRecord(wanted) || "toJSON" in wanted) return actual === toJson(wanted);
  return isRecord(actual) && Object.entries(wanted).every(([key, field]) => hasFields(actual[key], field));
}

/**
 * A scorer that passes if a run, with all its turns and sub-agents, cost no more than `limit`. The model needs a price.
 *
 * @example
 * const scorers = { cheap: costAtMost(0.01) };
 */
export function costAtMost(limit: number): Scorer<unknown> {
  refuseUncalled("costAtMost", limit);
  assertValid("The argument of costAtMost()", limit, rules.nonNegative);
  return function costAtMost({ result }) {
    const { cost } = result.usage;
    if (cost === undefined)
      throw new AgentError("config", "The run's cost is unknown. Give the model price: { input, output }.");
    // Rounded, so that a sum such as 0.1 + 0.2 is within a limit of 0.3.
    const rounded = Number(cost.toPrecision(12));
    return rounded <= limit || fail(`It cost ${rounded}, and the limit is ${limit}.`);
  };
}
