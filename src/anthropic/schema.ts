import { AgentError } from "../core/index.ts";
import type { JsonObject } from "../extension/index.ts";
import { keepKeywords, mapSubschemas, resolveRef, type SchemaNode } from "../provider/index.ts";

// Anthropic's dialect for structured output has closed objects, no bounds and no recursion.

const keywords = /^(type|enum|const|title|description|properties|required|items|anyOf)$/;
const formats = /^(date|time|date-time|duration|email|hostname|uri|ipv[46]|uuid)$/;

function isTaken(key: string, value: unknown): boolean {
  if (key === "format") return formats.test(value as string);
  return key === "minItems" ? (value as number) < 2 : keywords.test(key);
}

const unfit = (path: string, remedy: string): AgentError =>
  new AgentError("config", `Anthropic cannot take the schema at ${path}. ${remedy}.`);

function convert(node: SchemaNode, root: SchemaNode, path: string, ancestors: readonly SchemaNode[]): SchemaNode {
  const { $ref, allOf, oneOf, additionalProperties, ...rest } = node;
  if ($ref || allOf) {
    const [target, second] = $ref ? [resolveRef(root, $ref)] : (allOf as SchemaNode[]);
    if (!target || second || ancestors.includes(target))
      throw unfit(path, "Write it out, with no recursion or intersection");
    return convert({ ...target, ...rest }, root, path, [...ancestors, target]);
  }
  const kept = keepKeywords({ anyOf: oneOf, ...rest, ...(rest.prefixItems && { items: undefined }) }, isTaken);
  const { type, anyOf, properties } = kept;
  if (!(type || anyOf || kept.enum || "const" in kept)) throw unfit(path, "Give it a type");
  const schema = mapSubschemas(kept, (child, step) => convert(child, root, `${path}/${step}`, [...ancestors, node]));
  if (!properties && anyOf) return { ...schema, type: undefined };
  if (!properties && !String(type).includes("object")) return schema;
  if (!properties && additionalProperties !== false)
    throw unfit(path, "Name its keys, or use an array of { key, value }");
  return { ...schema, additionalProperties: false };
}

const converted = new WeakMap<JsonObject, SchemaNode>();

export function fitOutput(root: JsonObject): SchemaNode {
  if (!converted.has(root)) converted.set(root, convert(root, root, "output", [root]));
  return converted.get(root) as SchemaNode;
}
