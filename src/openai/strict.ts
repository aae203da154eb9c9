import type { Json } from "../core/index.ts";
import type { JsonObject } from "../extension/index.ts";

/** Keywords that strict mode takes as they are. It refuses others, whose checks are left to the answer's validation. */
const KEYWORDS = /^(type|enum|const|description|title|multipleOf|(min|max)(imum|Items|Length)|exclusiveM(in|ax)imum)$/;
const FORMATS = /^(date|time|date-time|duration|email|hostname|ipv[46]|uuid)$/;
const LOOKAROUND_OR_UNICODE_CLASS = /\(\?[=!<]|\\p\{/;

type Node = Readonly<Record<string, Json | undefined>>;

function isKept(key: string, value: Json): boolean {
  if (key === "format") return FORMATS.test(String(value));
  return key === "pattern" ? !LOOKAROUND_OR_UNICODE_CLASS.test(String(value)) : KEYWORDS.test(key);
}

/** Strict mode has no records, intersections, tuples or values of any type. */
function isExpressible({ type, properties, oneOf, anyOf = oneOf, ...node }: Node): boolean {
  const isRecord = /object/.test(String(type)) && (node.additionalProperties || node.patternProperties || !properties);
  return !isRecord && !node.allOf && !node.prefixItems && Boolean(anyOf ? !properties : type);
}

/** In strict mode each object is closed and each key required, so an optional key becomes nullable. */
function toStrict(given: Json | undefined): JsonObject {
  const node: Node = Object(given);
  const { type, $ref, properties, required, items, oneOf, anyOf = oneOf } = node;
  if ($ref) return { $ref };
  if (!isExpressible(node)) throw new RangeError("Strict mode cannot express this schema.");

  const schema: Record<string, Json> = {};
  for (const [key, value] of Object.entries(node as JsonObject)) {
    if (isKept(key, value)) schema[key] = value;
    if (!/^(properties|\$defs|definitions)$/.test(key)) continue;
    const fields = Object.entries(value as JsonObject).map(([name, field]) => {
      const optional = key === "properties" && !(required as string[])?.includes(name);
      return [name, optional ? { anyOf: [toStrict(field), { type: "null" }] } : toStrict(field)];
    });
    schema[key] = Object.fromEntries(fields);
  }
  if (anyOf) schema.anyOf = (anyOf as Json[]).map(toStrict);
  if (/array/.test(String(type))) schema.items = toStrict(items);
  return properties ? { ...schema, required: Object.keys(properties), additionalProperties: false } : schema;
}

type Format = { name: string; schema: JsonObject; strict: boolean };

function formatOf(schema: JsonObject): Format {
  try {
    return { name: "output", schema: toStrict(schema), strict: true };
  } catch {
    return { name: "output", schema, strict: false };
  }
}

const formats = /* @__PURE__ */ new WeakMap<JsonObject, Format>();

/** A schema that strict mode cannot express, such as a record, is sent as it is. The answer is validated either way. */
export function outputFormat(schema: JsonObject): Format {
  const format = formats.get(schema) ?? formatOf(schema);
  formats.set(schema, format);
  return format;
}
