import type { AssistantMessage, Message, ModelRequest } from "../../core/index.ts";
import { scopeOf } from "../../extension/index.ts";
import { pinnedResults } from "./pinned.ts";
import { type CompactionOptions, summarise } from "./summary.ts";
import { type Compacted, estimate, positionOf, tokensOf, view } from "./view.ts";

const MAX_RECENT_TOKENS = 20_000;
const MAX_PINNED_TOKENS = 25_000;

/** The request's messages that are in the history. One that a middleware has added may be gone by the next step. */
function messagesInHistory({ messages, context }: ModelRequest): Message[] {
  const ids = new Set(scopeOf(context).messages.map(({ id }) => id));
  return messages.filter(({ id }) => ids.has(id));
}

/** Where the recent messages begin. It is never at a tool result, which must stay with its call, or after the last turn. */
function recentFrom(messages: readonly Message[], tokens: number): number {
  let cut = messages.findLastIndex(({ role }) => role !== "tool");
  for (let at = messages.length - 1, left = tokens; at >= 0; at--) {
    const message = messages[at] as Message;
    left -= tokensOf(message);
    if (left < 0) break;
    if (message.role !== "tool") cut = at;
  }
  return cut;
}

/** What a summary up to `cut` would add to the current one. Empty if that is only system messages, which always stay. */
function oldMessages(messages: readonly Message[], current: Compacted | undefined, cut: number): Message[] {
  const old = messages.slice(Math.max(positionOf(messages, current?.from), 0), cut);
  return old.every(({ role }) => role === "system") ? [] : old;
}

/** `compacted`, keeping as many pinned results as fit in `tokens`, the newest first. */
function keepPinned(compacted: Compacted, messages: readonly Message[], tokens: number): Compacted {
  const kept: string[] = [];
  let room = Math.min(tokens, MAX_PINNED_TOKENS);
  for (const result of pinnedResults(messages)) {
    if (tokensOf(result) > room) continue;
    room -= tokensOf(result);
    kept.push(result.id);
  }
  const { kept: _, ...rest } = compacted;
  return kept.length > 0 ? { ...rest, kept } : rest;
}

interface Summarised {
  readonly compacted: Compacted;
  readonly reply: AssistantMessage;
}

async function withSummary(
  request: ModelRequest,
  messages: readonly Message[],
  current: Compacted | undefined,
  cut: number,
  options: CompactionOptions<never>,
): Promise<Summarised | undefined> {
  const old = oldMessages(messages, current, cut);
  if (old.length === 0) return undefined;
  const { summary, reply } = await summarise(request, current?.summary, old, options);
  return { reply, compacted: { ...current, at: (messages.at(-1) as Message).id, summary, from: messages[cut]?.id } };
}

/**
 * Aims at half of `limit` tokens: by shortening old results if that is enough, else by a summary, and only at last by
 * shortening the newest results too. There is no `smaller` if nothing helps. `failed` is about the summary.
 */
export async function shrink(
  request: ModelRequest,
  current: Compacted | undefined,
  { limit, overflowed }: { readonly limit: number; readonly overflowed: boolean },
  options: CompactionOptions<never>,
): Promise<{ smaller?: Compacted; failed?: boolean }> {
  const messages = messagesInHistory(request);
  const at = messages.at(-1)?.id;
  if (at === undefined) return {};
  const size = (compacted: Compacted | undefined): number => estimate(view(messages, compacted));
  const cut = recentFrom(messages, Math.min(limit / 4, MAX_RECENT_TOKENS));
  const shortened = messages[Math.max(cut - 1, positionOf(messages, current?.shortened))]?.id;
  let next = keepPinned({ ...current, at, shortened }, messages, limit / 2);
  let failed = false;
  try {
    if (size(next) > limit / 2) next = (await withSummary(request, messages, next, cut, options))?.compacted ?? next;
  } catch {
    request.signal.throwIfAborted();
    failed = true;
  }
  // After a failed summary the request may still fit, so the newest results are cut only once it has overflowed.
  if (size(next) > limit && (overflowed || !failed)) next = { ...next, shortened: at };
  // A new `at` only drops thinking, which is too little to count as smaller.
  const helps = next.from !== current?.from || size(next) < size({ ...current, at });
  return { smaller: helps ? next : undefined, failed };
}

function latestExchangeFrom(messages: readonly Message[]): number {
  const lastInput = messages.findLastIndex(({ role }) => role === "user");
  return Math.max(lastInput, recentFrom(messages, MAX_RECENT_TOKENS));
}

export function hasOldMessages(messages: readonly Message[], current: Compacted | undefined): boolean {
  return oldMessages(messages, current, latestExchangeFrom(messages)).length > 0;
}

/** Summarises all but the latest exchange. `undefined` if there is nothing older. */
export async function summariseOld(
  request: ModelRequest,
  current: Compacted | undefined,
  options: CompactionOptions<never>,
): Promise<Summarised | undefined> {
  const messages = messagesInHistory(request);
  const summarised = await withSummary(request, messages, current, latestExchangeFrom(messages), options);
  const room = (request.model.contextWindow ?? Infinity) / 4;
  return summarised && { ...summarised, compacted: keepPinned(summarised.compacted, messages, room) };
}
