import { isFileData } from "../messages/file.ts";
import { toParts } from "../messages/read.ts";
import type { ContentInput, Part, ToolMessage } from "../types/messages.ts";
import { isString } from "../util/check.ts";
import { frozenJson, toJson } from "../util/json.ts";

/** A brand that tells a `toolResult` from a plain value of the same shape. */
const resultBrand: unique symbol = Symbol.for("isolane.toolResult");

/** A tool's result in two parts: `content` for the model, and `data` for the page. Make one with `toolResult`. */
export interface ToolResult<Data = unknown> {
  readonly content: ContentInput;
  readonly data?: Data;
}

/**
 * Return it from `execute` to give the model text and files, and the page sources, and `data` of its own.
 *
 * @example
 * return toolResult({ content: `Found ${orders.length} orders.`, data: { orders } });
 */
export function toolResult<Data = unknown>(result: ToolResult<Data>): ToolResult<Data> {
  return { content: result.content, data: result.data, [resultBrand]: true } as ToolResult<Data>;
}

/**
 * Return it from `execute` to fail the call with content of your own, where a throw gives only a message. Use
 * `abandoned` for work that was cut off and may have taken effect.
 */
export function toolFailure(content: ContentInput, status: "error" | "abandoned" = "error"): ToolResult {
  return { content, status, [resultBrand]: true } as ToolResult;
}

export function isToolResult(value: unknown): value is ToolResult {
  return resultBrand in Object(value);
}

/** The part of a tool message that comes from the tool. */
export type Returned = Pick<ToolMessage, "status" | "content"> & {
  readonly extra?: Pick<ToolMessage, "data" | "state">;
};

/** Copies what a tool returned, at once, so that later changes to the value do not reach the history. */
export function readReturned(value: unknown, maxChars: number, reads?: Promise<unknown>[]): Returned {
  const read = (content: unknown): Part[] =>
    truncate(toParts(content, "tool", "The result's content", reads), maxChars);
  if (isToolResult(value)) {
    const { content, data, status = "ok" } = value as ToolResult & Partial<Returned>;
    return { status, content: read(content), extra: frozenJson({ data }) };
  }
  if (isFileData(value)) return { status: "ok", content: read([value]) };
  return { status: "ok", content: read(isString(value) ? value : JSON.stringify(toJson(value))) };
}

export function truncate(parts: readonly Part[], maxChars: number): Part[] {
  let room = maxChars;
  return parts.map((part) => {
    if (part.type !== "text") return part;
    const fits = Math.max(room, 0);
    room -= part.text.length;
    if (part.text.length <= fits) return part;
    // A cut inside an emoji would leave half of it.
    const kept = part.text.slice(0, fits).replace(/[\ud800-\udbff]$/, "");
    const text = `${kept}\n[truncated: ${part.text.length - kept.length} more characters were left out]`;
    return Object.freeze({ ...part, text });
  });
}
