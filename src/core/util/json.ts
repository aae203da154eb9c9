import type { Json, JsonObject } from "../types/messages.ts";

/** For values that are kept. Deep enough for sub-agents' histories inside one another, and far from a stack overflow. */
const MAX_DEPTH = 500;

export function isObject(value: unknown): value is Readonly<Record<string, unknown>> {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}

export const isList: (value: unknown) => value is readonly unknown[] = Array.isArray;

/**
 * A copy that is the same after any trip through JSON. It follows `JSON.stringify`, and also takes what that would
 * throw on or lose: big integers, cycles, maps, sets and errors. Lone surrogates, which providers refuse, become U+FFFD.
 */
export function toJson(value: object, maxDepth?: number): JsonObject;
export function toJson(value: unknown, maxDepth?: number): Json;
export function toJson(value: unknown, maxDepth = MAX_DEPTH): Json {
  return copy(value, [], maxDepth, false) ?? null;
}

/** `toJson`, deeply frozen. */
export function frozenJson(value: object): JsonObject {
  return copy(value, [], MAX_DEPTH, true) as JsonObject;
}

function copy(given: unknown, ancestors: object[], maxDepth: number, freeze: boolean): Json | undefined {
  const item = isObject(given) && typeof given.toJSON === "function" ? given.toJSON() : given;
  if (typeof item === "string") return item.toWellFormed();
  if (typeof item === "number") return Number.isFinite(item) ? item + 0 : null;
  if (typeof item === "bigint") return String(item);
  if (typeof item === "boolean" || item === null) return item;
  if (typeof item !== "object") return undefined;
  if (ancestors.includes(item)) return "[circular]";
  if (ancestors.push(item) > maxDepth) throw new RangeError(`it is nested more than ${maxDepth} levels deep`);
  let result: Json[] | JsonObject;
  if (isList(item) || item instanceof Set || item instanceof Map) {
    const elements: Json[] = [];
    for (const element of item) elements.push(copy(element, ancestors, maxDepth, freeze) ?? null);
    result = elements;
  } else {
    const fields = item instanceof Error ? { name: item.name, message: item.message } : item;
    result = copyObject(fields, ancestors, maxDepth, freeze);
  }
  ancestors.pop();
  return freeze ? Object.freeze(result) : result;
}

/** An object that may still be added to, with a frozen copy of each field but `except`. */
export function copyFields(fields: object, except: string): JsonObject {
  return copyObject(fields, [fields], MAX_DEPTH, true, except);
}

function copyObject(
  fields: object,
  ancestors: object[],
  maxDepth: number,
  freeze: boolean,
  except?: string,
): JsonObject {
  let result: Record<string, Json> = {};
  for (const key of Object.keys(fields)) {
    if (key === except) continue;
    const field = copy((fields as Record<string, unknown>)[key], ancestors, maxDepth, freeze);
    if (field === undefined) continue;
    // An assignment would not keep a key such as "__proto__" as data.
    if (key in Object.prototype) result = { ...result, [key]: field };
    else result[key.toWellFormed()] = field;
  }
  return result;
}

/** Only for values that isolane made itself: a caller's values are never frozen. */
export function deepFreeze<T>(value: T): T {
  if (typeof value === "object" && value !== null) {
    for (const child of Object.values(value)) deepFreeze(child);
    Object.freeze(value);
  }
  return value;
}

/** `undefined` if the text is no JSON. */
export function parseJson(text: string): Json | undefined {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}

/** For what a model writes: a call's input, or structured output. */
export const MAX_INPUT_DEPTH = 100;

export function isShallow(value: unknown, room = MAX_INPUT_DEPTH): boolean {
  if (typeof value !== "object" || value === null) return true;
  return room > 0 && Object.values(value).every((child) => isShallow(child, room - 1));
}
