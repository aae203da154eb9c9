import type { Part } from "../core/types/messages.ts";
import type { SentEvent } from "../session/follow.ts";
import type { SessionSnapshot } from "../session/host.ts";
import type { SessionAnswer } from "../session/session.ts";

export type Ask =
  { readonly input: readonly Part[] } | { readonly input?: undefined; readonly answers: readonly SessionAnswer[] };

/** Passes on a run's events, until they end or the signal fires. */
export type Feed = (take: (sent: SentEvent) => void, signal: AbortSignal) => Promise<void>;

/** The way to a conversation: over HTTP, or to a session in the same page. */
export interface Link {
  readonly standing: () => Promise<SessionSnapshot>;
  readonly follow: (after?: string) => Feed;
  /** Resolves once the run is stored. */
  readonly send: (ask: Ask, key: string) => Promise<Feed>;
  readonly stop: () => Promise<unknown>;
  readonly steer: (input: readonly Part[]) => Promise<unknown>;
  readonly rewind: (messageId: string) => Promise<unknown>;
  /** A server sees to this itself. */
  readonly recover?: () => Promise<unknown>;
}
