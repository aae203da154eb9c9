import { configError, messageOf } from "../error.ts";
import type { JsonObject } from "../types/messages.ts";
import type { Issue, Schema } from "../types/tools.ts";
import { isFunction, type Rule } from "../util/check.ts";
import { frozenJson } from "../util/json.ts";
import { memo } from "../util/memo.ts";

export const aSchema: Rule = [
  "a schema, such as z.object({}) or jsonSchema(plain)",
  (value) => isFunction((value as Schema | null)?.["~standard"]?.validate),
];

/** The JSON Schema of what the model must write, which is the schema's input side. */
export const describe = /* @__PURE__ */ memo((schema: Schema): JsonObject => {
  const { jsonSchema, vendor } = schema["~standard"];
  if (!jsonSchema) {
    throw configError(
      `This ${vendor} schema cannot describe itself. Wrap it: jsonSchema(z.toJSONSchema(schema, { io: "input" }), schema) for ` +
        "zod/mini, jsonSchema(zodToJsonSchema(schema), schema) for zod 3, toStandardJsonSchema(schema) for valibot.",
    );
  }
  try {
    const { $schema, ...described } = frozenJson(jsonSchema.input({ target: "draft-2020-12" }));
    return Object.freeze(described);
  } catch (error) {
    throw configError(`This schema has no JSON Schema form, so a model cannot fill it in: ${messageOf(error)}`);
  }
});

/** The part of a JSON Schema that a `$ref` in it points to. */
export const resolveRef = <Node extends Readonly<Record<string, unknown>>>(
  root: Node,
  ref: unknown,
): Node | undefined =>
  String(ref)
    .split("/")
    .slice(1)
    .reduce<Node | undefined>((node, key) => node?.[key.replaceAll("~1", "/")] as Node, root);

/** A few of the issues, each with its path, for the model to read. */
export function explain(issues: readonly Issue[]): string {
  const lines = issues.slice(0, 8).map(({ path = [], message }) => {
    const keys = Array.from(path, (step) => String(typeof step === "object" ? step.key : step));
    return `${keys.join(".") || "(root)"}: ${message}`.slice(0, 250);
  });
  return lines.join("; ");
}
