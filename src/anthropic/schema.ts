import { type AgentError, configError } from "../core/error.ts";
import type { Json, JsonObject } from "../core/types/messages.ts";
import { memo } from "../core/util/memo.ts";

export type Schema = Readonly<Record<string, Json | undefined>>;

export const unfit = (provider: string, path: string, remedy: string): AgentError =>
  configError(`${provider} cannot take the schema at ${path}. ${remedy}.`);

export const resolveRef = (root: Schema, ref: Json): Schema | undefined =>
  String(ref)
    .split("/")
    .slice(1)
    .reduce<Schema | undefined>((node, key) => node?.[key.replaceAll("~1", "/")] as Schema, root);

/** The keywords that a dialect has, and the others told in the description. The answer is validated against them all. */
export function narrowed(schema: Schema, known: (key: string) => boolean): Record<string, Json | undefined> {
  const entries = Object.entries(schema).filter(([, value]) => value !== undefined);
  const kept = Object.fromEntries(entries.filter(([key]) => known(key)));
  const told = entries.filter(([key]) => !known(key) && !/^(\$|definitions)/.test(key));
  if (told.length > 0)
    kept.description = `${kept.description ?? ""} ${JSON.stringify(Object.fromEntries(told))}`.trim();
  return kept;
}

export const mapValues = (object: Json, change: (value: Schema, key: string) => Schema): JsonObject =>
  Object.fromEntries(Object.entries(object as object).map(([key, value]) => [key, change(value, key) as JsonObject]));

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
