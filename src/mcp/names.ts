import { AgentError, tool as defineTool } from "../core/index.ts";
import type { ServerTools } from "./server-tools.ts";
import type { McpTool } from "./tool.ts";

const DEFAULT_TIMEOUT_MS = 120_000;

/**
 * All the servers' tools, under names that every provider accepts. A name that is illegal, taken, or wanted by two
 * tools gets a suffix made from its server and its original. None of them keeps the bare name, so the
 * order of the servers changes nothing.
 */
export function nameTools(
  servers: readonly ServerTools[],
  taken: readonly string[],
  timeoutMs = DEFAULT_TIMEOUT_MS,
): Record<string, McpTool> {
  const all = servers.flatMap(({ config, identity, tools }) =>
    Array.from(tools, ([original, tool]) => ({
      wanted: config.name ? `${config.name}__${original}` : original,
      original,
      identity,
      tool: defineTool({ ...tool, timeoutMs: config.timeoutMs ?? timeoutMs }),
    })),
  );
  // The server's address is hashed only on a clash, so that moving a server renames nothing.
  const preferred = all.map(({ wanted, original }) => (isLegal(wanted) ? wanted : withSuffix(wanted, original)));
  const claims = new Map<string, number>();
  for (const name of [...taken, ...preferred]) claims.set(name, (claims.get(name) ?? 0) + 1);

  const named: Record<string, McpTool> = Object.create(null);
  all.forEach(({ wanted, original, identity, tool }, at) => {
    const first = preferred[at] as string;
    const name = claims.get(first) === 1 ? first : withSuffix(wanted, `${identity} ${original}`);
    if (name in named || (name !== first && claims.has(name))) {
      throw new AgentError("config", `Two tools would be called "${name}". Give each mcp() a "name" of its own.`);
    }
    named[name] = tool;
  });
  // Sorted, so that the prompt is the same whatever the order of the servers.
  return Object.fromEntries(Object.entries(named).sort(([a], [b]) => (a < b ? -1 : 1)));
}

function isLegal(name: string): boolean {
  return /^[a-zA-Z_][\w-]{0,63}$/.test(name);
}

/** Stored conversations hold these names, so the hash (32-bit FNV-1a) must never change. */
function withSuffix(name: string, seed: string): string {
  let hash = 0x811c9dc5;
  for (const byte of new TextEncoder().encode(seed)) hash = Math.imul(hash ^ byte, 0x01000193);
  const stem = name.replace(/[^\w-]/g, "_").replace(/^(?![a-zA-Z_])/, "_");
  return `${stem.slice(0, 55)}_${(hash >>> 0).toString(16).padStart(8, "0")}`;
}
