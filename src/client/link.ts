import type { Part } from "../core/types/messages.ts";
import type { Standing } from "../session/host.ts";
import type { Sent } from "../session/run/follow.ts";
import type { SessionAnswer } from "../session/session.ts";

export type Ask =
  { readonly input: readonly Part[] } | { readonly input?: undefined; readonly answers: readonly SessionAnswer[] };

/** Passes on a run's events, until they end or the signal fires. */
export type Feed = (take: (sent: Sent) => void, signal: AbortSignal) => Promise<void>;

/** The way to a conversation: over HTTP, or to a session in the same page. */
export interface Link {
  readonly standing: () => Promise<Omit<Standing, "recoveries">>;
  readonly follow: (after?: string) => Feed;
  /** Resolves once the run is stored. */
  readonly send: (ask: Ask, key: string) => Promise<Feed>;
  readonly stop: () => Promise<unknown>;
  readonly steer: (input: readonly Part[]) => Promise<unknown>;
  readonly rewind: (messageId: string) => Promise<unknown>;
  /** A server sees to this itself. */
  readonly recover?: () => Promise<unknown>;
}
