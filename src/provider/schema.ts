import type { Json, JsonObject } from "../core/types/messages.ts";
import { isList, isObject } from "../core/util/json.ts";

/** One node of a JSON Schema. */
export type SchemaNode = Readonly<Record<string, Json | undefined>>;

const holdsMap = /^(properties|patternProperties|dependentSchemas|\$defs|definitions)$/;
const holdsList = /^(anyOf|oneOf|allOf|prefixItems)$/;
const holdsOne = /^(items|contains|not|if|then|else|propertyNames|(additional|unevaluated)(Properties|Items))$/;

const isSchema = (value: unknown): boolean => isObject(value) || typeof value === "boolean";

/** Whether a keyword that holds schemas holds them in the right form. `undefined` for any other keyword. */
export function holdsSchemas(key: string, value: unknown): boolean | undefined {
  if (holdsMap.test(key)) return isObject(value);
  if (holdsList.test(key)) return isList(value) && value.length > 0;
  return holdsOne.test(key) ? isSchema(value) : undefined;
}

/** A copy of a schema with each of its direct subschemas changed. `step` is the path to one, such as `properties/a`. */
export function mapSubschemas(schema: SchemaNode, change: (child: SchemaNode, step: string) => SchemaNode): SchemaNode {
  const changed = ([key, value]: [string, unknown]): [string, unknown] => {
    if (!holdsSchemas(key, value)) return [key, value];
    if (holdsOne.test(key)) return [key, isObject(value) ? change(value as SchemaNode, key) : value];
    const children = Object.entries(value as object).map(([name, child]) => [name, change(child, `${key}/${name}`)]);
    return [key, isList(value) ? children.map(([, child]) => child) : Object.fromEntries(children)];
  };
  return Object.fromEntries(Object.entries(schema).map(changed)) as SchemaNode;
}

/** Adds keywords to a schema's description, where the model reads them and no provider checks them. */
export function withDescribed(schema: SchemaNode, keywords: SchemaNode): SchemaNode {
  const json = JSON.stringify(keywords);
  return json === "{}" ? schema : { ...schema, description: `${schema.description ?? ""} ${json}`.trim() };
}

/**
 * Keeps the keywords that a provider takes, and moves the others into the description. What the model writes is
 * still validated against the whole schema.
 */
export function keepKeywords(schema: SchemaNode, isTaken: (key: string, value: Json) => boolean): SchemaNode {
  const entries = Object.entries(schema).filter(([, value]) => value !== undefined) as [string, Json][];
  const others = entries.filter(([key, value]) => !isTaken(key, value) && !/^(\$|definitions)/.test(key));
  return withDescribed(Object.fromEntries(entries.filter((entry) => isTaken(...entry))), Object.fromEntries(others));
}

/** The part of a schema that a local `$ref` points to, or `undefined` if there is none. */
export function resolveRef(root: SchemaNode, ref: unknown): SchemaNode | undefined {
  if (!/^#(\/|$)/.test(String(ref))) return undefined;
  const child = (node: unknown, step: string): unknown => {
    const key = step.replaceAll("~1", "/").replaceAll("~0", "~");
    return Object.hasOwn(Object(node), key) ? Object(node)[key] : undefined;
  };
  try {
    const found = decodeURIComponent(String(ref)).split("/").slice(1).reduce(child, root);
    return isSchema(found) ? (found as SchemaNode) : undefined;
  } catch {
    return undefined;
  }
}

/** The words that ask for structured output, for a model that cannot be held to a schema. */
export const askForJson = (schema: JsonObject): string =>
  `Give your final answer as JSON alone, fitting this schema: ${JSON.stringify(schema)}`;
