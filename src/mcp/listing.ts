import type { Client, StandardSchemaV1 } from "@modelcontextprotocol/client";
import { isString } from "../core/util/check.ts";
import { deepFreeze, isList, isObject, toJson } from "../core/util/json.ts";
import { misbehaved } from "./failure.ts";
import { NEVER } from "./link.ts";
import type { McpToolInfo, Remote } from "./options.ts";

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
  const cursors = new Set<unknown>();
  let cursor: unknown;
  do {
    if (cursors.has(cursor)) throw misbehaved("its listing of tools repeats a cursor, and would never end");
    if (cursors.add(cursor).size > remote.maxPages) {
      throw misbehaved(`its listing of tools is longer than maxPages (${remote.maxPages})`);
    }
    const request = { method: "tools/list", params: cursor ? { cursor } : {} };
    const page = await client.request(request, anyPage, { signal, timeout: NEVER });
    if (!isList(page.tools)) throw misbehaved('its listing has no array of "tools"');
    for (const listed of page.tools.map(readTool)) found.set(listed.info.name, listed);
    if (found.size > remote.maxTools) throw misbehaved(`it lists more tools than maxTools (${remote.maxTools})`);
    cursor = page.nextCursor;
  } while (cursor);
  return [...found.keys()].sort().map((name) => found.get(name) as Listed);
}

function readTool(given: unknown): Listed {
  if (!isObject(given) || !isString(given.name)) throw misbehaved("it lists a tool that has no name");
  const { name, description, annotations, inputSchema, outputSchema } = given;
  const info = {
    name,
    description: isString(description) ? description : "",
    annotations: isObject(annotations) ? toJson(annotations) : {},
  };
  return { info: deepFreeze(info), inputSchema, outputSchema };
}
