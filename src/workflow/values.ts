import { explain } from "../core/tools/schema.ts";
import type { Json } from "../core/types/messages.ts";
import type { Schema } from "../core/types/tools.ts";
import { isList, isObject } from "../core/util/json.ts";

/** The built-in kinds of object that JSON writes in full. */
const PLAIN_KINDS = ["Object", "Array", "String", "Number", "Boolean"];

function refuseLoss(key: string, value: unknown): unknown {
  const lost = lostKind(value, key === "");
  if (lost) throw new TypeError(`${key === "" ? "it" : JSON.stringify(key)} is ${lost}`);
  return value;
}

function lostKind(value: unknown, isWhole: boolean): string | undefined {
  if (typeof value === "number") return Number.isFinite(value) ? undefined : String(value);
  if (typeof value === "bigint") return "a BigInt";
  if (typeof value === "function" || typeof value === "symbol") return isWhole ? `a ${typeof value}` : undefined;
  if (typeof value !== "object" || value === null) return undefined;
  const kind = Object.prototype.toString.call(value).slice(8, -1);
  return PLAIN_KINDS.includes(kind) ? undefined : `of the type ${kind}`;
}

/** A trip through JSON. It throws where that would lose the content in silence, as of a `Map` or a `Response`. */
export function throughJson(value: unknown): Json | undefined {
  if (typeof value === "string" || value === undefined) return value;
  const text = JSON.stringify(value, refuseLoss);
  return text === undefined ? undefined : JSON.parse(text);
}

/** What the log holds is shared by all who read it, so a workflow or a caller gets a copy. */
export function copyOf<T>(stored: T): T {
  return typeof stored === "object" ? JSON.parse(JSON.stringify(stored)) : stored;
}

/** Whether `value` is exactly that JSON, the order of keys aside. */
export function isSameJson(value: unknown, json: Json | undefined): boolean {
  if (isList(json)) {
    return isList(value) && value.length === json.length && json.every((item, at) => isSameJson(value[at], item));
  }
  if (!isObject(json)) return value === json;
  if (!isObject(value) || Object.getPrototypeOf(value) !== Object.prototype) return false;
  const keys = new Set([...Object.keys(value), ...Object.keys(json)]);
  return [...keys].every((key) => isSameJson(value[key], json[key] as Json));
}

export type Checked = { readonly value: unknown; readonly problem?: undefined } | { readonly problem: string };

/** `problem` names the paths that are wrong. A schema that throws has refused the value too. */
export async function check(schema: Schema | undefined, value: unknown): Promise<Checked> {
  if (!schema) return { value };
  try {
    const result = await schema["~standard"].validate(value);
    return result.issues ? { problem: explain(result.issues) } : { value: result.value };
  } catch (error) {
    return { problem: `its schema threw: ${error}` };
  }
}

/**
 * How a replay gets what a schema made of a stored value. JSON is stored, so that a random default stays the same.
 * Anything else, such as a `Date`, is parsed again. With neither field, the schema changed nothing.
 */
export interface Parsing {
  readonly parsed?: Json;
  readonly reparse?: true;
}

export function parsingOf(given: Json | undefined, parsed: unknown): Parsing {
  if (isSameJson(parsed, given)) return {};
  try {
    const json = throughJson(parsed);
    if (json !== undefined && isSameJson(parsed, json)) return { parsed: json };
  } catch {
    // It is no JSON.
  }
  return { reparse: true };
}

export function restore(schema: Schema | undefined, given: Json | undefined, how: Parsing): Promise<Checked> {
  return check(how.reparse && schema, copyOf(how.parsed === undefined ? given : how.parsed));
}
