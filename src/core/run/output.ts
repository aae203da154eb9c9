import { AgentError } from "../error.ts";
import { readInput } from "../messages/read.ts";
import { describe, explain } from "../tools/schema.ts";
import type { Outcome } from "../types/events.ts";
import type { Json, JsonObject, Message } from "../types/messages.ts";
import type { Schema, Validation } from "../types/tools.ts";
import { unlessAborted } from "../util/abort.ts";
import { frozenJson, isList, isObject, isShallow, parseJson } from "../util/json.ts";
import { memo } from "../util/memo.ts";
import { parsePartial } from "./partial-json.ts";
import { append, type Run } from "./run.ts";

const MAX_CORRECTIONS = 2;

/** Providers want an object at the root, so any other schema goes under the key `value`. */
export const outputSchema = /* @__PURE__ */ memo((schema: Schema): JsonObject => {
  const described = describe(schema);
  if (described.type === "object") return described;
  const moved = JSON.stringify(described).replace(/"\$ref":"#(?!\/(\$defs|definitions)\/)/g, "$&/properties/value");
  const { $defs, definitions, ...value } = JSON.parse(moved);
  const wrapper = { type: "object", properties: { value }, required: ["value"], additionalProperties: false };
  return frozenJson({ ...wrapper, $defs, definitions });
});

function unwrap(schema: Schema, value: Json | undefined): Json | undefined {
  const wrapped =
    describe(schema).type !== "object" && isObject(value) && Object.keys(value).every((key) => key === "value");
  return wrapped ? (value.value as Json) : value;
}

/** Models that are only asked for JSON, not held to it, like to put it in a code fence. */
function unfence(text: string): string {
  return text.trim().replace(/^```\w*|```$/g, "");
}

/**
 * Takes each piece, and `last` the whole text. Emits partial values, each after the text has grown by a fifth, so that
 * the total work stays linear.
 */
export function partialOutput(run: Run, schema: Schema): (piece: string, last?: boolean) => void {
  let text = "";
  let parsed = 0;
  return (piece, last) => {
    text = last ? piece : text + piece;
    if (last ? text.length === parsed : text.length < parsed * 1.2) return;
    parsed = text.length;
    const value = unwrap(schema, parsePartial(unfence(text)));
    if (value !== undefined && isShallow(value)) run.emit({ type: "output", value });
  };
}

interface Node {
  readonly [key: string]: Node | undefined;
}

/** A strict dialect has no optional keys, so there the model writes `null` for one that it leaves out. */
function withoutOptionalNulls(value: unknown, nodes: readonly (Node | undefined)[], root: Node): unknown {
  const shapes = new Set(nodes);
  for (const node of shapes) {
    if (node?.$ref)
      shapes.add(
        String(node.$ref)
          .split("/")
          .slice(1)
          .reduce<Node | undefined>((at, key) => at?.[key], root),
      );
    for (const branch of [node?.anyOf, node?.oneOf, node?.allOf].flat()) shapes.add(branch);
  }
  const all = [...shapes];
  if (isList(value)) {
    return value.map((item, at) =>
      withoutOptionalNulls(
        item,
        all.map((node) => node?.prefixItems?.[at] ?? node?.items),
        root,
      ),
    );
  }
  if (!isObject(value)) return value;
  const fields = Object.entries(value).flatMap(([key, field]) => {
    const optional = all.some(
      (node) => node?.properties?.[key] && !(node.required as unknown as string[])?.includes(key),
    );
    const inner = all.map((node) => node?.properties?.[key]);
    return field === null && optional ? [] : [[key, withoutOptionalNulls(field, inner, root)]];
  });
  return Object.fromEntries(fields);
}

async function validate(schema: Schema, text: string): Promise<Validation<unknown>> {
  const value = unwrap(schema, parseJson(unfence(text)));
  if (value === undefined || !isShallow(value)) return { issues: [{ message: "not valid JSON" }] };
  const first = await schema["~standard"].validate(value);
  if (!first.issues || !text.includes("null")) return first;
  const root = describe(schema) as Node;
  return schema["~standard"].validate(withoutOptionalNulls(value, [root], root));
}

/** Completes the run with `text` as its answer, or asks the model to correct it and gives no outcome. */
export async function complete(run: Run, schema: Schema | undefined, text: string): Promise<Outcome | undefined> {
  if (!schema) return { status: "completed", output: undefined };
  const validation = await unlessAborted(run.ctx.signal, () => validate(schema, text));
  if (!validation.issues) return { status: "completed", output: validation.value };
  const problem = `The answer does not match the output schema. ${explain(validation.issues)}`;
  if (run.corrections++ >= MAX_CORRECTIONS) throw new AgentError("output", problem);
  append(run, readInput(`${problem}\nReply again, with the corrected JSON alone.`)[0] as Message);
  return undefined;
}
