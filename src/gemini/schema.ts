import { resolveRef } from "../core/tools/schema.ts";
import type { JsonObject } from "../core/types/messages.ts";
import { isObject } from "../core/util/json.ts";
import { memo } from "../core/util/memo.ts";
import { mapValues, narrowed, type Schema, unfit } from "../provider/schema.ts";

const keywords =
  /^(\$defs|type|format|title|description|enum|items|prefixItems|m(in|ax)(Items|imum)|anyOf|oneOf|properties|additionalProperties|required)$/;

function convert(node: Schema, path: string): Schema {
  if (!isObject(node)) return node;
  const { $ref, allOf, const: only, definitions, ...rest } = node;
  if ($ref) return { $ref: String($ref).replace("#/definitions/", "#/$defs/") };
  if (allOf) {
    const [first, second] = allOf as Schema[];
    if (second) throw unfit("Gemini", `${path}/allOf`, "Write it out as one schema");
    return convert({ ...first, ...rest }, path);
  }
  const choices = only === undefined ? rest.enum : [only];
  // Its enums hold only strings and numbers.
  const plain = (choices as unknown[])?.every((choice) => /string|number/.test(typeof choice));
  const schema = narrowed(
    { $defs: definitions, ...rest, enum: choices },
    (key) => keywords.test(key) && (key !== "enum" || plain),
  );
  for (const [key, value] of Object.entries(schema)) {
    const inner = (child: Schema, name: string | number) => convert(child, `${path}/${key}/${name}`) as JsonObject;
    if (/^(\$defs|properties)/.test(key)) schema[key] = mapValues(value as JsonObject, inner);
    else if (/Of|prefix/.test(key)) schema[key] = (value as Schema[]).map(inner);
    else if (/^items|additional/.test(key)) schema[key] = convert(value as Schema, `${path}/${key}`) as JsonObject;
  }
  return schema;
}

/** Gemini unrolls a recursion only where an optional key or an array can end it. */
function demandEnd(node: Schema | undefined, root: Schema, path: string, above: readonly Schema[]): void {
  if (!node) return;
  if (above.includes(node)) throw unfit("Gemini", path, "Make the recursive key optional");
  const visit = (child: unknown, step: string) => demandEnd(child as Schema, root, path + step, [...above, node]);
  if (node.$ref) visit(resolveRef(root, node.$ref), "");
  for (const branch of [node.anyOf, node.oneOf].flat()) visit(branch, "");
  for (const key of (node.required ?? []) as string[]) visit((node.properties as Schema)?.[key], `/properties/${key}`);
}

export const fitOutput = /* @__PURE__ */ memo((root: JsonObject): Schema => {
  demandEnd(root, root, "output", []);
  return convert(root, "output");
});
