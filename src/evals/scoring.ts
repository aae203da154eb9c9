import { AgentError, type RunResult, type Usage } from "../core/index.ts";
import { assertValid, rules, toAgentError, unlessAborted } from "../extension/index.ts";
import { isRecord } from "./text.ts";
import { callsOf } from "./transcript.ts";
import type { Case, Scorer, ScorerInput } from "./types.ts";

export type NamedScorer = readonly [name: string, scorer: Scorer<unknown>];

/** What one scorer made of one run. */
export interface Scored {
  readonly name: string;
  readonly score: number | null;
  readonly reason?: string | undefined;
  readonly usage?: Usage | undefined;
  /** The scorer threw, or gave something that is no score. `reason` says which. */
  readonly failed?: boolean;
}

/** In an object each scorer goes by its key, and in an array by its function's name. */
export function readScorers(given: object): NamedScorer[] {
  const named = Array.isArray(given) ? given.map((scorer) => [scorer?.name ?? "", scorer]) : Object.entries(given);
  const seen = new Set<string>();
  for (const [name, scorer] of named) {
    assertValid(name ? `The scorer "${name}"` : "Each scorer", scorer, rules.function);
    if (!name || seen.has(name)) {
      throw new AgentError("config", "Each scorer needs a name of its own. Pass them as scorers: { name: scorer }.");
    }
    seen.add(name);
  }
  return named as unknown as NamedScorer[];
}

export function outputOf({ output, text }: { readonly output?: unknown; readonly text: string }): unknown {
  return output === undefined ? text : output;
}

/** Runs the scorers on a completed run, one at a time, so that `concurrency` bounds the judges too. It never rejects. */
export async function scoreRun(
  scorers: readonly NamedScorer[],
  given: Case,
  result: RunResult,
  signal: AbortSignal,
): Promise<Scored[]> {
  const { input, expected } = given;
  const calls = callsOf(result.messages, result.newMessages);
  const scored: Scored[] = [];
  for (const [name, scorer] of scorers) {
    const args: ScorerInput<unknown> = {
      input,
      output: outputOf(result),
      expected,
      result,
      calls,
      case: given,
      signal,
    };
    try {
      scored.push({ name, ...readScore(await unlessAborted(signal, () => scorer(args))) });
    } catch (thrown) {
      const { message, result: spent } = toAgentError(thrown, "hook", "The scorer");
      scored.push({ name, score: 0, reason: message, usage: spent?.usage, failed: true });
    }
  }
  return scored;
}

function readScore(given: unknown): Omit<Scored, "name"> {
  const { score, reason, metadata, usage, error } = isRecord(given)
    ? given
    : ({ score: given } as Record<string, unknown>);
  // autoevals reports a failure as `error` beside a null score, and a judge's reason as `metadata.rationale`.
  if (score === null && error) throw error;
  const words = reason ?? (isRecord(metadata) ? metadata.rationale : undefined);
  assertValid("A score", score, ["true, false, a number that is 0 or more, or { score }", isScore]);
  return {
    score: score === null ? null : Number(score) + 0,
    reason: typeof words === "string" ? words : undefined,
    usage: isUsage(usage) ? usage : undefined,
  };
}

/** A failed run scores 0, which must be the worst that there is. */
function isScore(value: unknown): boolean {
  return value === null || typeof value === "boolean" || (Number.isFinite(value) && (value as number) >= 0);
}

function isUsage(value: unknown): value is Usage {
  return isRecord(value) && Number.isFinite(value.input) && Number.isFinite(value.output);
}
