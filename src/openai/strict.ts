import type { Json, JsonObject } from "../core/types/messages.ts";
import { isList, isObject } from "../core/util/json.ts";

/** In strict mode each object is closed and each key required, so an optional key becomes nullable. */
function tighten(node: Json): Json {
  if (isList(node)) return node.map(tighten);
  if (!isObject(node)) return node;
  const { default: _, oneOf, ...schema } = node as Record<string, Json>;
  if (oneOf) schema.anyOf = oneOf;
  const open = schema.type === "object" && (schema.additionalProperties || !schema.properties);
  if (open || schema.allOf || schema.not || schema.prefixItems || !(schema.type || schema.anyOf || schema.$ref))
    throw node;
  for (const key of ["items", "anyOf"]) if (schema[key]) schema[key] = tighten(schema[key]);
  for (const key of ["properties", "$defs"]) {
    if (!schema[key]) continue;
    const fields = Object.entries(schema[key]).map(([name, field]) => {
      const optional = key === "properties" && !(schema.required as string[])?.includes(name);
      return [name, optional ? { anyOf: [tighten(field), { type: "null" }] } : tighten(field)];
    });
    schema[key] = Object.fromEntries(fields);
  }
  return schema.properties
    ? { ...schema, required: Object.keys(schema.properties), additionalProperties: false }
    : schema;
}

/** A schema that strict mode cannot express, such as a record, is sent as it is. The answer is validated either way. */
export function outputFormat(schema: JsonObject): { name: string; schema: JsonObject; strict: boolean } {
  try {
    return { name: "output", schema: tighten(schema) as JsonObject, strict: true };
  } catch {
    return { name: "output", schema, strict: false };
  }
}
