import type { Client, StandardSchemaV1 } from "@modelcontextprotocol/client";
import { toJson } from "../extension/index.ts";
import { misbehaved } from "./failure.ts";
import { NEVER } from "./link.ts";
import type { McpToolInfo, Remote } from "./options.ts";
import { isRecord } from "./schema.ts";

export interface Listed {
  readonly info: McpToolInfo;
  readonly inputSchema: unknown;
  readonly outputSchema: unknown;
}

/** The SDK's own check would refuse a whole listing for one wrong tool. */
const anyPage: StandardSchemaV1<{ tools?: unknown; nextCursor?: unknown }> = {
  "~standard": { version: 1, vendor: "isolane", validate: (value) => ({ value: Object(value) }) },
};

/** Sorted by name, so that a server which shuffles its listing does not spoil the provider's prompt cache. */
export async function listTools(client: Client, remote: Remote, signal: AbortSignal): Promise<Listed[]> {
  if (!client.getServerCapabilities()?.tools) return [];
  const found = new Map<string, Listed>();
  const used = new Set<unknown>();
  let cursor: unknown;
  for (let pages = 1; ; pages++) {
    if (pages > remote.maxPages) throw misbehaved(`its listing of tools is longer than maxPages (${remote.maxPages})`);
    const request = { method: "tools/list", params: cursor === undefined ? {} : { cursor } };
    const page = await client.request(request, anyPage, { signal, timeout: NEVER });
    if (!Array.isArray(page.tools)) throw misbehaved('its listing has no array of "tools"');
    const known = found.size;
    for (const listed of page.tools.map(readTool)) found.set(listed.info.name, listed);
    if (found.size > remote.maxTools) throw misbehaved(`it lists more tools than maxTools (${remote.maxTools})`);

    const next = page.nextCursor ?? undefined;
    if (next === undefined) break;
    const repeated = used.add(cursor).has(next);
    // A cursor is opaque, so "" is one too. But some servers mean "the end" by it, and answer it with their first page.
    if (repeated && cursor === "" && found.size === known) break;
    if (repeated && next !== "") throw misbehaved("its listing of tools repeats a cursor, and would never end");
    cursor = next;
  }
  return [...found.keys()].sort().map((name) => found.get(name) as Listed);
}

function readTool(given: unknown): Listed {
  if (!isRecord(given) || typeof given.name !== "string") throw misbehaved("it lists a tool that has no name");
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
