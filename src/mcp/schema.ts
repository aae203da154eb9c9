import { messageOf } from "../core/error.ts";
import { jsonSchema } from "../core/tools/json-schema.ts";
import type { Schema } from "../core/types/tools.ts";
import { isString } from "../core/util/check.ts";
import { isList, isObject, isShallow } from "../core/util/json.ts";

const TYPES = ["object", "array", "string", "number", "integer", "boolean", "null"];
const MAPS = ["properties", "patternProperties", "$defs", "definitions"];
const NESTED = ["items", "prefixItems", "additionalProperties", "anyOf", "oneOf", "allOf", "not", "if", "then", "else"];

/** A server's schema made usable, or what is wrong with it. */
export function readSchema(plain: unknown): Schema<Record<string, unknown>> | string {
  if (!isObject(plain)) return "it is not an object";
  if (!isShallow(plain)) return "it is nested too deeply";
  const fault = faultIn(plain, plain);
  if (fault) return fault;
  try {
    const { validate } = jsonSchema(plain)["~standard"];
    const lenient = (value: unknown): ReturnType<typeof validate> => {
      try {
        return validate(value);
      } catch {
        // A pattern in another language's dialect, say. The server still checks it.
        return { value: value as Record<string, unknown> };
      }
    };
    return { "~standard": { validate: lenient, jsonSchema: { input: () => plain } } };
  } catch (error) {
    return messageOf(error);
  }
}

/** Finds the faults for which a provider would refuse the whole request, and every other tool with it. */
function faultIn(node: unknown, root: object): string | undefined {
  if (typeof node === "boolean") return undefined;
  if (!isObject(node)) return "it has a part that is no schema";
  const { type = [], required = [], enum: choices = [], $ref } = node;
  if (![type].flat().every((each) => TYPES.includes(each as string))) return 'it has an unknown "type"';
  if (!isList(required) || !required.every(isString)) return '"required" is not an array of names';
  if (!isList(choices)) return '"enum" is not an array';
  if ($ref !== undefined && !resolves($ref, root)) return 'a "$ref" points outside the schema, or at nothing';
  const notMap = MAPS.find((key) => key in node && !isObject(node[key]));
  if (notMap) return `"${notMap}" is not an object`;
  const children = [
    ...MAPS.flatMap((key) => Object.values(node[key] ?? {})),
    ...NESTED.flatMap((key) => node[key] ?? []),
  ];
  return children.map((child) => faultIn(child, root)).find(Boolean);
}

function resolves(ref: unknown, root: object): boolean {
  if (!isString(ref) || !ref.startsWith("#")) return false;
  try {
    const steps = decodeURIComponent(ref).split("/").slice(1);
    const keys = steps.map((step) => step.replaceAll("~1", "/").replaceAll("~0", "~"));
    return keys.reduce<unknown>((node, key) => Object(node)[key], root) !== undefined;
  } catch {
    return false;
  }
}
