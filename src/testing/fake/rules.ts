import type { Failure, Incoming, Wire } from "./protocol.ts";

export class Refusal extends Error {
  readonly failure: Failure;

  constructor(failure: Failure) {
    super(failure.message);
    this.failure = failure;
  }
}

export function refuse(message: string, details?: Partial<Failure>): never {
  throw new Refusal({ status: 400, message, ...details });
}

export const isObject = (value: Wire): boolean => typeof value === "object" && value !== null && !Array.isArray(value);

export const isFilled = (value: Wire): boolean => typeof value === "string" && value !== "";

export const matches = (pattern: RegExp, value: Wire): boolean => typeof value === "string" && pattern.test(value);

export const isBase64 = (data: Wire): boolean => isFilled(data) && !/[^\w+/=-]/.test(data);

export function parseObject(text: Wire): Wire {
  try {
    const value = JSON.parse(text);
    return typeof text === "string" && isObject(value) ? value : undefined;
  } catch {
    return undefined;
  }
}

/** The items of an optional list, each with its index. */
export function each(list: Wire, path: string): [number, Wire][] {
  if (list != null && !Array.isArray(list)) refuse(`Invalid type for '${path}': expected an array.`);
  return [...(list ?? []).entries()];
}

/**
 * Makes a check that an object has only the fields named in a space-separated list, and has those that end in "!".
 * Each provider words the two faults in its own way.
 */
export function fieldRule(
  unknown: (path: string) => never,
  missing: (path: string) => never,
): (value: Wire, fields: string, path: string) => void {
  return (value, fields, path) => {
    if (!isObject(value)) refuse(`Invalid type for '${path}': expected an object.`);
    const names = fields.split(/\s+/);
    const at = (key: string): string => (path ? `${path}.${key}` : key);
    for (const key of Object.keys(value)) if (!names.includes(key) && !names.includes(`${key}!`)) unknown(at(key));
    for (const name of names)
      if (name.endsWith("!") && value[name.slice(0, -1)] == null) missing(at(name.slice(0, -1)));
  };
}

export const withExtras = (fields: string, { options }: Incoming): string =>
  [fields, ...(options.extraFields ?? [])].join(" ");

export function checkUnicode(value: Wire, path = "body"): void {
  if (typeof value === "string" && /\p{Surrogate}/u.test(value)) {
    refuse(`The request body is not valid JSON: no low surrogate in string: ${path.toWellFormed()}`);
  }
  if (typeof value !== "object" || value === null) return;
  for (const [key, child] of Object.entries(value)) {
    checkUnicode(key, `${path}.${key}`);
    checkUnicode(child, `${path}.${key}`);
  }
}

/** A schema and all the schemas inside it, each with its path. */
export function* subschemas(schema: Wire, path: readonly string[] = []): Generator<[Wire, readonly string[]]> {
  if (!isObject(schema)) return;
  yield [schema, path];
  for (const key of ["items", "additionalProperties"]) yield* subschemas(schema[key], [...path, key]);
  for (const key of ["properties", "$defs", "definitions", "anyOf", "oneOf", "allOf", "prefixItems"]) {
    for (const [name, child] of Object.entries(schema[key] ?? {})) yield* subschemas(child, [...path, key, name]);
  }
}

export const hasType = (schema: Wire, type: string): boolean => [schema.type].flat().includes(type);

export const firstRepeat = <T>(values: readonly T[]): T | undefined =>
  values.find((value, index) => values.indexOf(value) !== index);
