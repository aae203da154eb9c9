// Undoes a model's slips in a value, going by its JSON Schema. The validator still has the last word.
import type { Json, JsonObject } from "../types/messages.ts";
import type { Schema } from "../types/tools.ts";
import { parseExactJson } from "../util/exact-json.ts";
import { isList, isObject, isShallow } from "../util/json.ts";
import { describe, resolveRef } from "./schema.ts";

/** The keywords that say what kind of value goes where. */
type Node = {
  readonly $ref?: string;
  readonly type?: string | readonly string[];
  readonly const?: Json;
  readonly enum?: readonly Json[];
  readonly allOf?: readonly Node[];
  readonly anyOf?: readonly Node[];
  readonly oneOf?: readonly Node[];
  readonly properties?: Readonly<Record<string, Node>>;
  readonly patternProperties?: object;
  readonly additionalProperties?: Node | boolean;
  readonly required?: readonly string[];
  readonly prefixItems?: readonly Node[];
  readonly items?: Node | readonly Node[];
};

interface Walk {
  readonly root: Node;
  readonly longIntegers: string[];
  /** What each `$ref` made of each value. Without it a schema that refers to itself could take exponential time. */
  readonly visited: Map<string, Map<Json, Json | undefined>>;
}

export interface Reading {
  /** The value itself if it has no slip, and `undefined` if it has no reading that fits, or several. */
  readonly value: Json | undefined;
  /** The integers in a number's place that a number cannot hold. */
  readonly longIntegers: readonly string[];
}

/** Leaves out a `null` that stands for an absent optional key, and decodes JSON text where no text is allowed. */
export function reread(schema: Schema, value: Json): Reading {
  const walk: Walk = { root: describe(schema), longIntegers: [], visited: new Map() };
  return { value: isShallow(value) ? fitValue(walk, value, walk.root) : undefined, longIntegers: walk.longIntegers };
}

function fitValue(walk: Walk, given: Json, node: Node | boolean | undefined): Json | undefined {
  if (!isObject(node)) return node === false ? undefined : given;
  let value = fitKind(walk, given, node);
  if (value !== undefined && node.$ref) value = fitRef(walk, value, node.$ref);
  for (const part of isList(node.allOf) ? node.allOf : []) if (value !== undefined) value = fitValue(walk, value, part);
  if (value !== undefined && isList(node.anyOf)) value = fitUnion(walk, value, node.anyOf);
  if (value !== undefined && isList(node.oneOf)) value = fitUnion(walk, value, node.oneOf);
  if (isList(value)) return fitArray(walk, value, node);
  return isObject(value) ? fitObject(walk, value, node) : value;
}

function fitKind(walk: Walk, value: Json, node: Node): Json | undefined {
  if (isOfKind(value, node)) return value;
  if (typeof value !== "string") return undefined;
  const decoded = decode(value);
  if (decoded !== undefined) return fitKind(walk, decoded, node);
  if (/^-?\d{16,}$/.test(value) && /number|integer/.test(String(node.type))) walk.longIntegers.push(value);
  return undefined;
}

function isOfKind(
  value: Json,
  { type, const: only, enum: choices = only === undefined ? only : [only] }: Node,
): boolean {
  if (typeof value !== "object" || value === null) if (isList(choices) && !choices.includes(value)) return false;
  const kind = value === null ? "null" : isList(value) ? "array" : typeof value;
  return !type || [type].flat().some((each) => each === kind || (each === "integer" && Number.isInteger(value)));
}

/** The value that a JSON text stands for, unless it is a number that would lose digits. */
function decode(text: string): Json | undefined {
  const value = parseExactJson(text);
  if (typeof value === "number") {
    const isExact = String(value) === text || text.replace(/\D/g, "").length <= 15;
    return isExact && Number.isFinite(value) ? value : undefined;
  }
  return value !== text && isShallow(value) ? value : undefined;
}

function fitRef(walk: Walk, value: Json, ref: string): Json | undefined {
  const known = walk.visited.get(ref) ?? new Map<Json, Json | undefined>();
  walk.visited.set(ref, known);
  if (!known.has(value)) {
    known.set(value, undefined);
    known.set(value, /^#(\/|$)/.test(ref) ? fitValue(walk, value, resolveRef(walk.root, ref)) : value);
  }
  return known.get(value);
}

function fitUnion(walk: Walk, value: Json, branches: readonly Node[]): Json | undefined {
  const readings = branches.map((branch) => fitValue(walk, value, branch)).filter((each) => each !== undefined);
  if (readings.includes(value)) return value;
  return new Set(readings.map((each) => JSON.stringify(each))).size === 1 ? readings[0] : undefined;
}

function fitArray(walk: Walk, list: readonly Json[], { prefixItems, items }: Node): Json | undefined {
  const nodeAt = (at: number) => prefixItems?.[at] ?? (isList(items) ? (items[at] as Node) : items);
  const fitted = list.map((item, at) => fitValue(walk, item, nodeAt(at)));
  if (fitted.includes(undefined)) return undefined;
  return fitted.every((item, at) => item === list[at]) ? list : (fitted as Json[]);
}

function fitObject(walk: Walk, object: JsonObject, node: Node): Json | undefined {
  const required = isList(node.required) ? node.required : [];
  const others = node.patternProperties ? true : node.additionalProperties;
  const fields: [string, Json][] = [];
  let fits = required.every((key) => Object.hasOwn(object, key));
  let changed = false;
  for (const [key, field] of Object.entries(object)) {
    const isDeclared = Object.hasOwn(node.properties ?? {}, key);
    const fitted = fitValue(walk, field, isDeclared ? node.properties?.[key] : others);
    const isAbsent = isDeclared && !required.includes(key) && (field === null || field === "null");
    if (fitted !== undefined) fields.push([key, fitted]);
    else if (!isAbsent) fits = false;
    changed ||= fitted !== field;
  }
  if (!fits) return undefined;
  return changed ? Object.fromEntries(fields) : object;
}
