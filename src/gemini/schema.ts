import { AgentError } from "../core/index.ts";
import type { JsonObject } from "../extension/index.ts";
import { keepKeywords, mapSubschemas, resolveRef, type SchemaNode } from "../provider/index.ts";

// Gemini's dialect for structured output.

const keywords =
  /^(\$defs|type|format|title|description|items|prefixItems|m(in|ax)(Items|imum)|anyOf|oneOf|properties|additionalProperties|required)$/;

/** Its enums hold only strings and numbers. */
const isTaken = (key: string, value: unknown): boolean =>
  key === "enum" ? (value as unknown[]).every((choice) => /string|number/.test(typeof choice)) : keywords.test(key);

const unfit = (path: string, remedy: string): AgentError =>
  new AgentError("config", `Gemini cannot take the schema at ${path}. ${remedy}.`);

function convert(node: SchemaNode, path: string): SchemaNode {
  if (typeof node !== "object" || !node) return node;
  const { $ref, allOf, const: only, definitions, ...rest } = node;
  if ($ref) return { $ref: String($ref).replace("#/definitions/", "#/$defs/") };
  if (allOf) {
    const [first, second] = allOf as SchemaNode[];
    if (second) throw unfit(`${path}/allOf`, "Write it out as one schema");
    return convert({ ...first, ...rest }, path);
  }
  const kept = keepKeywords({ $defs: definitions, ...rest, enum: only === undefined ? rest.enum : [only] }, isTaken);
  return mapSubschemas(kept, (child, step) => convert(child, `${path}/${step}`));
}

/** Gemini unrolls a recursion only where an optional key or an array can end it. */
function assertFinite(node: SchemaNode | undefined, root: SchemaNode, path: string, ancestors: SchemaNode[]): void {
  if (!node) return;
  if (ancestors.includes(node)) throw unfit(path, "Make the recursive key optional");
  const visit = (child: unknown, step: string) =>
    assertFinite(child as SchemaNode, root, path + step, [...ancestors, node]);
  if (node.$ref) visit(resolveRef(root, node.$ref), "");
  for (const branch of [node.anyOf, node.oneOf].flat()) visit(branch, "");
  for (const key of (node.required ?? []) as string[])
    visit((node.properties as SchemaNode)?.[key], `/properties/${key}`);
}

const converted = new WeakMap<JsonObject, SchemaNode>();

export function fitOutput(root: JsonObject): SchemaNode {
  if (!converted.has(root)) {
    assertFinite(root, root, "output", []);
    converted.set(root, convert(root, "output"));
  }
  return converted.get(root) as SchemaNode;
}
