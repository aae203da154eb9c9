import { AgentError } from "../error.ts";
import { readInput } from "../messages/read.ts";
import { validate } from "../tools/input.ts";
import { reread } from "../tools/reread.ts";
import { describe, explain } from "../tools/schema.ts";
import type { Outcome } from "../types/events.ts";
import type { Json, JsonObject, Message } from "../types/messages.ts";
import type { Schema, Validation } from "../types/tools.ts";
import { unlessAborted } from "../util/abort.ts";
import { parseExactJson } from "../util/exact-json.ts";
import { frozenJson, isList, isObject, isShallow } from "../util/json.ts";
import { memo } from "../util/memo.ts";
import { afterThinking, jsonInProse, withoutFence } from "../util/model-text.ts";
import { parsePartial } from "./partial-json.ts";
import { append, emit, type Run } from "./run.ts";

const MAX_CORRECTIONS = 2;
const MAX_CANDIDATES = 50;

/** Providers want an object at the root, so any other schema goes under the key `value`. */
export const outputSchema = /* @__PURE__ */ memo((schema: Schema): JsonObject => {
  const described = describe(schema);
  if (described.type === "object") return described;
  const moved = JSON.stringify(described).replace(/"\$ref":"#(?!\/(\$defs|definitions)\/)/g, "$&/properties/value");
  const { $defs, definitions, ...value } = JSON.parse(moved);
  const wrapper = { type: "object", properties: { value }, required: ["value"], additionalProperties: false };
  return frozenJson({ ...wrapper, $defs, definitions });
});

/** The answer inside the wrapper that `outputSchema` asks for, which a model may also leave out. */
function unwrap(schema: Schema, value: Json | undefined): Json | undefined {
  const wrapped =
    describe(schema).type !== "object" && isObject(value) && Object.keys(value).every((key) => key === "value");
  const answer = wrapped ? (value.value as Json) : value;
  return isShallow(answer) ? answer : undefined;
}

/** What an unfinished text shows of the answer. */
function readPartial(schema: Schema, text: string): Json | undefined {
  const answer = afterThinking(text)
    .trimStart()
    .replace(/^```+[a-z]*5?\s*/i, "");
  const wantsObject = describe(schema).type === "object";
  // After prose an array must begin a line, since brackets in a sentence are more often a citation.
  const opening = answer.search(wantsObject ? /\{\s*(?:["}]|$)/ : /\{\s*(?:["}]|$)|(?<=^|\n)\[/);
  const isScalar = !wantsObject && /^(?:"|[-\d][\d.e+-]*\s*(?:`|$)|(?:true|false|null)\s*(?:`|$))/.test(answer);
  if (!isScalar && opening < 0) return undefined;
  return unwrap(schema, parsePartial(isScalar ? answer : answer.slice(opening), parseExactJson));
}

/**
 * Takes each piece, and `last` the whole text. Emits partial values, each after the answer has grown by a fifth, so
 * that the total work stays linear.
 */
export function partialOutput(run: Run, schema: Schema): (piece: string, last?: boolean) => void {
  let text = "";
  let parsed = 0;
  /** The length of the thinking or prose that is known to come before the answer. */
  let preamble = 0;
  return (piece, last) => {
    text = last ? piece : text + piece;
    const step = Math.max((parsed - preamble) / 5, parsed / 50);
    if (last ? text.length === parsed : text.length < parsed + step) return;
    parsed = text.length;
    const value = readPartial(schema, text);
    if (value === undefined) preamble = parsed;
    else emit(run, { type: "output", value });
  };
}

/** The distinct values that a text may stand for: itself if it is JSON, or else those in its prose. */
function candidatesIn(schema: Schema, text: string): Json[] {
  const answer = afterThinking(text);
  const whole = parseExactJson(withoutFence(answer));
  const values = (whole === undefined ? jsonInProse(answer) : [whole]).map((value) => unwrap(schema, value));
  const distinct = new Map(values.map((value) => [JSON.stringify(value), value]));
  return [...distinct.values()].filter((value) => value !== undefined);
}

/** Validates a value as it is, or else its one plain reading. A strict provider, for one, writes `null` for absent. */
async function validateLeniently(schema: Schema, json: Json): Promise<Validation<unknown>> {
  const asWritten = await validate(schema, json);
  if (!asWritten.issues) return asWritten;
  const { value = json } = reread(schema, json);
  return value === json ? asWritten : validate(schema, value);
}

/** Whether two values look like two tries at one answer, such as a draft and its correction. */
function areRivals(a: Json, b: Json): boolean {
  if (isList(a) && isList(b)) return typeof a[0] === typeof b[0];
  return isObject(a) && isObject(b) && Object.keys(a).some((key) => Object.hasOwn(b, key));
}

async function readAnswer(schema: Schema, text: string): Promise<Validation<unknown>> {
  const several = { issues: [{ message: "more than one JSON value could be the answer" }] };
  const candidates = candidatesIn(schema, text);
  if (candidates.length > MAX_CANDIDATES) return several;
  const validations = await Promise.all(candidates.map((json) => validateLeniently(schema, json)));
  const at = validations.findIndex(({ issues }) => !issues);
  if (at < 0) return validations.at(-1) ?? { issues: [{ message: "not valid JSON" }] };
  const hasRival = candidates.some(
    (other, index) => index !== at && (!validations[index]?.issues || areRivals(other, candidates[at] as Json)),
  );
  return hasRival ? several : (validations[at] as Validation<unknown>);
}

/** Completes the run with `text` as its answer, or asks the model to correct it and gives no outcome. */
export async function complete(run: Run, schema: Schema | undefined, text: string): Promise<Outcome | undefined> {
  if (!schema) return { status: "completed", output: undefined };
  const validation = await unlessAborted(run.signal, () => readAnswer(schema, text));
  if (!validation.issues) return { status: "completed", output: validation.value };
  const problem = `The answer does not match the output schema. ${explain(validation.issues)}`;
  if (run.corrections++ >= MAX_CORRECTIONS) throw new AgentError("output", problem);
  append(run, readInput(`${problem}\nReply again, with the corrected JSON alone.`)[0] as Message);
  return undefined;
}
