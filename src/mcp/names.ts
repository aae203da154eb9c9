import { configError } from "../core/error.ts";
import type { SomeTool } from "../core/types/tools.ts";
import type { Offer } from "./open.ts";

const DEFAULT_TIMEOUT_MS = 120_000;

/**
 * All the servers' tools, under names that every provider accepts. A name that is illegal, taken, or wanted by two
 * tools gets a suffix made from its server and its original. No contender keeps it, so order decides nothing.
 */
export function nameTools(
  offers: readonly Offer[],
  taken: readonly string[],
  timeoutMs = DEFAULT_TIMEOUT_MS,
): Record<string, SomeTool> {
  const all = offers.flatMap(({ remote, identity, tools }) =>
    Array.from(tools, ([original, tool]) => ({
      wanted: remote.name ? `${remote.name}__${original}` : original,
      // Without a rival the address plays no part, so moving a server renames nothing.
      seeds: [original, `${identity} ${original}`] as const,
      tool: { ...tool, timeoutMs: remote.timeoutMs ?? timeoutMs },
    })),
  );
  const preferred = all.map(({ wanted, seeds }) => (isLegal(wanted) ? wanted : withSuffix(wanted, seeds[0])));
  const claims = new Map<string, number>();
  for (const name of [...taken, ...preferred]) claims.set(name, (claims.get(name) ?? 0) + 1);

  const named: Record<string, SomeTool> = Object.create(null);
  all.forEach(({ wanted, seeds, tool }, at) => {
    const first = preferred[at] as string;
    const name = claims.get(first) === 1 ? first : withSuffix(wanted, seeds[1]);
    if (name in named || (name !== first && claims.has(name))) {
      throw configError(`Two tools would be called "${name}". Give each mcp() a "name" of its own.`);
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
