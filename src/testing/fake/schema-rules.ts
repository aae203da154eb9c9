import type { Wire } from "./protocol.ts";
import { firstRepeat, hasType, isObject, subschemas } from "./rules.ts";

// What providers refuse in a tool's schema. Each function gives the first fault, for the caller to word as its API does.

const types = ["object", "array", "string", "number", "integer", "boolean", "null"];
const isSchema = (value: Wire): boolean => isObject(value) || typeof value === "boolean";
const isText = (value: Wire): boolean => typeof value === "string";
const isNumber = (value: Wire): boolean => typeof value === "number";
const isUnique = (list: Wire[]): boolean => firstRepeat(list) === undefined;

/** The keywords of the JSON Schema 2020-12 metaschema that tools get wrong. */
const metaschema: readonly [keywords: string, isValid: (value: Wire) => boolean][] = [
  ["type", (value) => [value].flat().every((type) => types.includes(type)) && isUnique([value].flat())],
  ["required", (value) => Array.isArray(value) && value.every(isText) && isUnique(value)],
  ["properties $defs", (value) => isObject(value) && Object.values(value).every(isSchema)],
  ["items additionalProperties not", isSchema],
  ["anyOf oneOf allOf prefixItems", (value) => Array.isArray(value) && value.length > 0 && value.every(isSchema)],
  ["enum examples", Array.isArray],
  ["description title format pattern", isText],
  ["minimum maximum exclusiveMinimum exclusiveMaximum minLength maxLength minItems maxItems", isNumber],
];

export function metaschemaFault(root: Wire): string | undefined {
  for (const [schema, path] of subschemas(root)) {
    for (const [keywords, isValid] of metaschema) {
      const key = keywords.split(" ").find((key) => key in schema && !isValid(schema[key]));
      if (key) return `${JSON.stringify(schema[key])} is not valid at ${[...path, key].join(".")}`;
    }
  }
  return undefined;
}

/** To follow "Invalid schema for function 'NAME': ". */
export function openaiSchemaFault(root: Wire): string | undefined {
  if (["anyOf", "oneOf", "allOf", "enum", "not"].some((key) => key in root))
    return "schema must have type 'object' and not have 'oneOf'/'anyOf'/'allOf'/'enum'/'not' at the top level.";
  if (!root.properties) return "In context=(), object schema missing properties.";
  for (const [schema, path] of subschemas(root)) {
    if (hasType(schema, "array") && !schema.items)
      return `In context=(${path.join(", ")}), array schema missing items.`;
    if (/\\p\{/.test(schema.pattern)) return `${JSON.stringify(schema.pattern)} is not a 'regex'.`;
  }
  return metaschemaFault(root);
}

export function geminiSchemaFault(root: Wire): string | undefined {
  for (const [schema, path] of subschemas(root)) {
    if (!isText(schema.$ref)) continue;
    const steps: string[] = schema.$ref.split("/").slice(1);
    if (!schema.$ref.startsWith("#") || steps.reduce((node, step) => node?.[step], root) === undefined)
      return `reference to undefined schema at ${path.join(".")}`;
    if (Object.keys(schema).some((key) => !["$ref", "description", "default"].includes(key)))
      return `Schema.ref '${schema.$ref}' was set alongside unsupported fields.`;
  }
  return undefined;
}
