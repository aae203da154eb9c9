import { AgentError } from "../error.ts";
import { readInput } from "../messages/read.ts";
import { describe, explain, resolveRef } from "../tools/schema.ts";
import type { Outcome } from "../types/events.ts";
import type { Json, JsonObject, Message } from "../types/messages.ts";
import type { Schema, Validation } from "../types/tools.ts";
import { unlessAborted } from "../util/abort.ts";
import { frozenJson, isList, isObject, isShallow, parseJson } from "../util/json.ts";
import { memo } from "../util/memo.ts";
import { parsePartial } from "./partial-json.ts";
import { append, emit, type Run } from "./run.ts";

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

/** The answer that a text stands for, or `undefined`. */
function read(schema: Schema, text: string, parse: typeof parseJson): Json | undefined {
  // Models that are only asked for JSON, not held to it, like to put it in a code fence.
  const value = parse(text.trim().replace(/^```\w*|```$/g, ""));
  const wrapped =
    describe(schema).type !== "object" && isObject(value) && Object.keys(value).every((key) => key === "value");
  const answer = wrapped ? (value.value as Json) : value;
  return isShallow(answer) ? answer : undefined;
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
    const value = read(schema, text, parsePartial);
    if (value !== undefined) emit(run, { type: "output", value });
  };
}

type Node = { readonly [key: string]: Node };

/** A strict dialect has no optional keys, so there the model writes `null` for one that it leaves out. */
function dropOptionalNulls(value: unknown, nodes: readonly (Node | undefined)[], root: Node): void {
  if (typeof value !== "object" || value === null) return;
  const shapes = new Set(nodes);
  for (const node of shapes) {
    const target = node?.$ref && resolveRef(root, node.$ref);
    for (const shape of [target, node?.anyOf, node?.oneOf, node?.allOf].flat()) shapes.add(shape);
  }
  const all = [...shapes];
  for (const [key, field] of Object.entries(value)) {
    const inner = all.map((node) =>
      isList(value) ? (node?.prefixItems?.[key] ?? node?.items) : node?.properties?.[key],
    );
    const optional = all.some(
      (node) => node?.properties?.[key] && !(node.required as unknown as string[])?.includes(key),
    );
    if (field === null && optional && !isList(value)) delete (value as Record<string, unknown>)[key];
    else dropOptionalNulls(field, inner, root);
  }
}

async function validate(schema: Schema, text: string): Promise<Validation<unknown>> {
  const value = read(schema, text, parseJson);
  if (value === undefined) return { issues: [{ message: "not valid JSON" }] };
  const first = await schema["~standard"].validate(value);
  if (!first.issues || !text.includes("null")) return first;
  const root = describe(schema) as Node;
  // Read anew, since the schema may have kept or frozen the first copy.
  const second = read(schema, text, parseJson);
  dropOptionalNulls(second, [root], root);
  return schema["~standard"].validate(second);
}

/** Completes the run with `text` as its answer, or asks the model to correct it and gives no outcome. */
export async function complete(run: Run, schema: Schema | undefined, text: string): Promise<Outcome | undefined> {
  if (!schema) return { status: "completed", output: undefined };
  const validation = await unlessAborted(run.signal, () => validate(schema, text));
  if (!validation.issues) return { status: "completed", output: validation.value };
  const problem = `The answer does not match the output schema. ${explain(validation.issues)}`;
  if (run.corrections++ >= MAX_CORRECTIONS) throw new AgentError("output", problem);
  append(run, readInput(`${problem}\nReply again, with the corrected JSON alone.`)[0] as Message);
  return undefined;
}
