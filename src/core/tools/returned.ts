import { isFileData } from "../messages/file.ts";
import { toParts } from "../messages/read.ts";
import type { Pause } from "../messages/results.ts";
import type { Part, ToolMessage, ToolStatus } from "../types/messages.ts";
import { isString } from "../util/check.ts";
import { frozenJson, toJson } from "../util/json.ts";
import { resultBrand, type ToolResult } from "./tool.ts";

/** A seam: isolane's own tools may also choose their status, and so pause the run. */
export interface Returned extends ToolResult {
  readonly [resultBrand]: true;
  readonly status?: ToolStatus;
  readonly state?: Pause;
}

export type Result = Pick<ToolMessage, "status" | "content"> & { readonly extra?: Pick<ToolMessage, "data" | "state"> };

/** Copies what a tool returned, at once, so that later changes to the value do not reach the history. */
export async function readReturned(value: unknown, maxChars: number): Promise<Result> {
  const reads: Promise<unknown>[] = [];
  const result = toResult(value, maxChars, reads);
  if (reads.length > 0) await Promise.all(reads);
  return result;
}

export function toResult(value: unknown, maxChars: number, reads?: Promise<unknown>[]): Result {
  const branded = resultBrand in Object(value);
  const asContent = () => (isString(value) ? value : isFileData(value) ? [value] : JSON.stringify(toJson(value)));
  const { content, status = "ok", data, state } = (branded ? value : { content: asContent() }) as Returned;
  const extra = branded ? frozenJson({ data, state }) : undefined;
  const parts = toParts(content, "tool", "The result's content", reads);
  return { status, content: cap(parts, maxChars), extra };
}

export function cap(parts: readonly Part[], maxChars: number): Part[] {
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
