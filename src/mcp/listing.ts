import type { Client, StandardSchemaV1 } from "@modelcontextprotocol/client";
import { toJson } from "../extension/index.ts";
import { serverError } from "./failure.ts";
import type { McpToolInfo, ServerConfig } from "./options.ts";
import { isRecord } from "./schema.ts";
import { NO_TIMEOUT } from "./timeout.ts";

export interface ListedTool {
  readonly info: McpToolInfo;
  readonly inputSchema: unknown;
  readonly outputSchema: unknown;
}

/** The SDK's own check would refuse a whole listing for one wrong tool. */
const anyPage: StandardSchemaV1<{ tools?: unknown; nextCursor?: unknown }> = {
  "~standard": { version: 1, vendor: "isolane", validate: (value) => ({ value: Object(value) }) },
};

/** Sorted by name, so that a server which shuffles its listing does not spoil the provider's prompt cache. */
export async function listTools(client: Client, config: ServerConfig, signal: AbortSignal): Promise<ListedTool[]> {
  if (!client.getServerCapabilities()?.tools) return [];
  const found = new Map<string, ListedTool>();
  const used = new Set<unknown>();
  let cursor: unknown;
  for (let pages = 1; ; pages++) {
    if (pages > config.maxPages) throw serverError(`its listing of tools is longer than maxPages (${config.maxPages})`);
    const request = { method: "tools/list", params: cursor === undefined ? {} : { cursor } };
    const page = await client.request(request, anyPage, { signal, timeout: NO_TIMEOUT });
    if (!Array.isArray(page.tools)) throw serverError('its listing has no array of "tools"');
    const known = found.size;
    for (const listed of page.tools.map(readTool)) found.set(listed.info.name, listed);
    if (found.size > config.maxTools) throw serverError(`it lists more tools than maxTools (${config.maxTools})`);

    const next = page.nextCursor ?? undefined;
    if (next === undefined) break;
    const repeated = used.add(cursor).has(next);
    // A cursor is opaque, so "" is one too. But some servers mean "the end" by it, and answer it with their first page.
    if (repeated && cursor === "" && found.size === known) break;
    if (repeated && next !== "") throw serverError("its listing of tools repeats a cursor, and would never end");
    cursor = next;
  }
  return [...found.keys()].sort().map((name) => found.get(name) as ListedTool);
}

function readTool(given: unknown): ListedTool {
  if (!isRecord(given) || typeof given.name !== "string") throw serverError("it lists a tool that has no name");
  const { name, description, annotations, inputSchema, outputSchema } = given;
  const info = {
    name,
    description: typeof description === "string" ? description : "",
    annotations: isRecord(annotations) ? toJson(annotations) : {},
  };
  return { info: deepFrozen(info), inputSchema, outputSchema };
}

function deepFrozen<T>(value: T): T {
  if (typeof value === "object" && value !== null) Object.values(value).forEach(deepFrozen);
  return Object.freeze(value);
}
