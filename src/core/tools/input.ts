import type { Awaitable } from "../types/context.ts";
import type { Json, JsonObject } from "../types/messages.ts";
import type { Schema, Validation } from "../types/tools.ts";
import { isString } from "../util/check.ts";
import { parseExactJson } from "../util/exact-json.ts";
import { frozenJson, isObject, MAX_INPUT_DEPTH, toJson } from "../util/json.ts";
import { decodeArguments } from "../util/model-text.ts";
import { reread } from "./reread.ts";
import { explain } from "./schema.ts";

export interface ToolInput {
  /** The JSON that passed the schema, which is what an approver is shown. */
  readonly json: Json;
  /** What the schema made of it, which is what the tool gets. */
  readonly value: unknown;
}

const parseInput = (given: Json): Json | undefined => (isString(given) ? parseExactJson(given.trim() || "{}") : given);

/** Validates a call's input, which may be JSON text. It throws in words for the model. */
export async function readToolInput(schema: Schema, given: Json): Promise<ToolInput> {
  const json = parseInput(given);
  if (json === undefined) throw new Error("the input is not valid JSON, so the tool did not run");
  const validation = await validate(schema, json);
  if (!validation.issues) return { json, value: validation.value };
  throw new Error(`the input is invalid, so the tool did not run. ${explain(validation.issues)}`);
}

/**
 * The one plain reading that passes of an input that fails as it is, or else `undefined`. An input with no slip is not
 * validated here, and gives no promise to wait for. Where `textIsUsual`, one layer of JSON text is no slip.
 */
export function repairInput(schema: Schema, given: Json, textIsUsual: boolean): Promise<Json | undefined> | undefined {
  const asWritten = textIsUsual ? parseInput(given) : given;
  const decoded = isObject(asWritten) || !isString(given) ? asWritten : decodeArguments(given);
  if (!isObject(decoded)) return undefined;
  const { value = decoded } = reread(schema, decoded);
  if (value === asWritten) return undefined;
  return firstThatPasses(schema, [decoded, value]).then(
    (json) => (json === undefined || json === asWritten ? undefined : frozenJson(json as JsonObject)),
    // A validator that throws does so again in `readToolInput`, where that becomes the call's result.
    () => undefined,
  );
}

async function firstThatPasses(schema: Schema, readings: readonly Json[]): Promise<Json | undefined> {
  for (const json of new Set(readings)) if (!(await validate(schema, json)).issues) return json;
  return undefined;
}

/** Validates a copy of what a model wrote, and refuses an integer that would reach the caller with other digits. */
export function validate(schema: Schema, json: Json): Awaitable<Validation<unknown>> {
  const validation = schema["~standard"].validate(toJson(json, MAX_INPUT_DEPTH));
  return hasLeaf(json, hasManyDigits) ? checkLongIntegers(schema, json, validation) : validation;
}

const hasManyDigits = (leaf: unknown): boolean => isString(leaf) && /\d{16}/.test(leaf);

function hasLeaf(value: unknown, test: (leaf: unknown) => boolean, room = MAX_INPUT_DEPTH): boolean {
  if (typeof value !== "object" || value === null) return test(value);
  return room > 0 && Object.values(value).some((child) => hasLeaf(child, test, room - 1));
}

async function checkLongIntegers(
  schema: Schema,
  json: Json,
  pending: Awaitable<Validation<unknown>>,
): Promise<Validation<unknown>> {
  const validation = await pending;
  const { value: reading, longIntegers } = reread(schema, json);
  // A schema that coerces lets the digits pass, and rounds them.
  const culprit = longIntegers.find((digits) =>
    validation.issues ? reading === undefined : hasLeaf(validation.value, (leaf) => leaf === Number(digits)),
  );
  if (culprit === undefined) return validation;
  const message = `an integer this long cannot be passed as a number, since it would lose digits: ${culprit}`;
  return { issues: [{ message }, ...(validation.issues ?? [])] };
}
