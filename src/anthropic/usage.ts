import type { MessageDeltaUsage } from "@anthropic-ai/sdk/resources/messages";
import type { Usage } from "../core/index.ts";

type Tokens = Partial<MessageDeltaUsage>;

/** `iterations` lists the model's passes, where the server made several for one request. */
export type Counts = Tokens & { iterations?: readonly (Tokens & { type: string })[] };

function sum(passes: readonly Tokens[]): Usage {
  const total = (key: Extract<keyof Tokens, `${string}_tokens`>): number =>
    passes.reduce((tokens, pass) => tokens + (pass[key] ?? 0), 0);
  const cachedInput = total("cache_read_input_tokens");
  const cacheWrite = total("cache_creation_input_tokens");
  return {
    input: total("input_tokens") + cachedInput + cacheWrite,
    output: total("output_tokens"),
    cachedInput,
    cacheWrite,
  };
}

export function usageOf(counts: Counts): Usage {
  // The server's own compaction is billed, and left out of the totals.
  const usage = sum([counts, ...(counts.iterations ?? []).filter(({ type }) => type === "compaction")]);
  return {
    ...usage,
    cachedInput: counts.cache_read_input_tokens === undefined ? undefined : usage.cachedInput,
    cacheWrite: usage.cacheWrite || undefined,
    reasoning: counts.output_tokens_details?.thinking_tokens ?? undefined,
  };
}

/** The size of the model's last pass, if there were several. */
export function contextTokensOf({ iterations = [] }: Counts): number | undefined {
  const last = iterations.length > 1 && iterations.findLast(({ type }) => /^(fallback_)?message$/.test(type));
  if (!last) return undefined;
  const { input, output } = sum([last]);
  return input + output;
}
