import { resolveRef } from "../core/tools/schema.ts";
import type { JsonObject } from "../core/types/messages.ts";
import { memo } from "../core/util/memo.ts";
import { mapValues, narrowed, type Schema, unfit } from "../provider/schema.ts";

const keywords = /^(type|enum|const|title|description|properties|required|items|anyOf)$/;
const formats = /^(date|time|date-time|duration|email|hostname|uri|ipv[46]|uuid)$/;

/** Anthropic's dialect has closed objects, no bounds and no recursion. */
export const fitOutput = /* @__PURE__ */ memo((root: JsonObject): Schema => {
  function convert(node: Schema, path: string, above: readonly Schema[]): Schema {
    const refuse = (remedy: string) => unfit("Anthropic", path, remedy);
    const inner = (child: Schema, key: string | number) => convert(child, `${path}/${key}`, [...above, node]);
    const { $ref, allOf, oneOf, additionalProperties: open, ...rest } = node;
    if ($ref || allOf) {
      const [target, second] = $ref ? [resolveRef(root, $ref)] : (allOf as Schema[]);
      if (!target || second || above.includes(target)) throw refuse("Write it out, with no recursion or intersection");
      return convert({ ...target, ...rest }, path, [...above, target]);
    }
    const schema = narrowed(
      { anyOf: oneOf, ...rest, ...(rest.prefixItems && { items: undefined }) },
      (key) =>
        keywords.test(key) ||
        (key === "format" && formats.test(rest.format as string)) ||
        (key === "minItems" && (rest.minItems as number) < 2),
    );
    const { type, anyOf, properties, items } = schema;
    if (!(type || anyOf || schema.enum || "const" in schema)) throw refuse("Give it a type");
    if (anyOf) schema.anyOf = (anyOf as Schema[]).map((branch, at) => inner(branch, `anyOf/${at}`) as JsonObject);
    if (items) schema.items = inner(items as Schema, "items") as JsonObject;
    if (properties) schema.properties = mapValues(properties, (field, key) => inner(field, `properties/${key}`));
    if (!properties && (anyOf || !String(type).includes("object")))
      return anyOf ? { ...schema, type: undefined } : schema;
    if (!properties && open !== false) throw refuse("Name its keys, or use an array of { key, value }");
    return { ...schema, additionalProperties: false };
  }
  return convert(root, "output", [root]);
});
