import type { Json, JsonObject } from "../core/types/messages.ts";
import { isObject } from "../core/util/json.ts";
import { memo } from "../core/util/memo.ts";

/** Keywords that strict mode takes as they are. It refuses others, whose checks are left to the answer's validation. */
const plain = /^(type|enum|const|description|title|multipleOf|(min|max)(imum|Items|Length)|exclusiveM..imum)$/;
const formats = /^(date|time|date-time|duration|email|hostname|ipv[46]|uuid)$/;

/** In strict mode each object is closed and each key required, so an optional key becomes nullable. */
function tighten(node: Json): JsonObject {
  if (!isObject(node)) throw node;
  const { type, $ref, properties, required, items, oneOf, anyOf = oneOf } = node as Record<string, Json | undefined>;
  if ($ref) return { $ref };
  const open = /object/.test(`${type}`) && (node.additionalProperties || node.patternProperties || !properties);
  if (open || node.allOf || node.prefixItems || !(type || anyOf) || (properties && anyOf)) throw node;

  const schema: Record<string, Json> = {};
  for (const [key, value] of Object.entries(node as JsonObject)) {
    const kept =
      key === "format" ? formats.test(`${value}`) : key === "pattern" ? !/\(\?[=!<]/.test(`${value}`) : plain.test(key);
    if (kept) schema[key] = value;
    if (!/^(properties|\$defs|definitions)$/.test(key)) continue;
    const fields = Object.entries(value as JsonObject).map(([name, field]) => {
      const optional = key === "properties" && !(required as string[])?.includes(name);
      return [name, optional ? { anyOf: [tighten(field), { type: "null" }] } : tighten(field)];
    });
    schema[key] = Object.fromEntries(fields);
  }
  if (anyOf) schema.anyOf = (anyOf as Json[]).map(tighten);
  if (/array/.test(`${type}`)) schema.items = tighten(items as Json);
  return properties ? { ...schema, required: Object.keys(properties), additionalProperties: false } : schema;
}

/** A schema that strict mode cannot express, such as a record, is sent as it is. The answer is validated either way. */
export const outputFormat = /* @__PURE__ */ memo((schema: JsonObject) => {
  try {
    return { name: "output", schema: tighten(schema), strict: true };
  } catch {
    return { name: "output", schema, strict: false };
  }
});
