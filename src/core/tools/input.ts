import type { Json } from "../types/messages.ts";
import type { Schema } from "../types/tools.ts";
import { isString } from "../util/check.ts";
import { MAX_INPUT_DEPTH, parseJson, toJson } from "../util/json.ts";
import { explain } from "./schema.ts";

export interface ToolInput {
  /** The JSON that passed the schema, which is what an approver is shown. */
  readonly json: Json;
  /** What the schema made of it, which is what the tool gets. */
  readonly value: unknown;
}

/** Validates a call's input, which may be JSON text. It throws in words for the model. */
export async function readToolInput(schema: Schema, given: Json): Promise<ToolInput> {
  const json = isString(given) ? parseJson(given.trim() || "{}") : given;
  if (json === undefined) throw new Error("the input is not valid JSON, so the tool did not run");
  const validation = await schema["~standard"].validate(toJson(json, MAX_INPUT_DEPTH));
  if (!validation.issues) return { json, value: validation.value };
  throw new Error(`the input is invalid, so the tool did not run. ${explain(validation.issues)}`);
}
