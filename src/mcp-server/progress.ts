import type { Progress } from "@modelcontextprotocol/server";
import type { Json } from "../core/types/messages.ts";
import { isString } from "../core/util/check.ts";

/**
 * Reads what a tool emitted, after `last`. MCP wants a number that always rises. Anything but a string or
 * `{ progress, total, message }` is only counted, so an agent's inner events stay on the server.
 */
export function nextProgress(data: Json, last: Progress | undefined): Progress {
  const { progress, total, message }: Record<string, unknown> = isString(data) ? { message: data } : Object(data);
  const rises = typeof progress === "number" && (!last || progress > last.progress);
  return {
    progress: rises ? progress : (last?.progress ?? 0) + 1,
    ...(rises && typeof total === "number" && { total }),
    ...(isString(message) && { message }),
  };
}
