import type { FilePart, Part } from "../core/types/messages.ts";
import type { SentEvent } from "../session/follow.ts";
import type { SessionSnapshot, WindowSnapshot } from "../session/host.ts";
import type { SessionAnswer } from "../session/session.ts";
import type { WindowOptions } from "../session/window.ts";

/** A server that lists no `features` sends all messages, and none of the optional fields. */
export type ServerSnapshot = SessionSnapshot & Partial<WindowSnapshot> & { readonly features?: readonly string[] };

/** What begins a run: input, answers or `carryOn`. With `log`, it is refused if that log has been deleted. */
export interface RunRequest {
  readonly input?: readonly Part[];
  readonly replaces?: string;
  readonly answers?: readonly SessionAnswer[];
  readonly carryOn?: true;
  readonly log?: string;
}

/** Passes on a run's events, until they end or the signal fires. */
export type EventStream = (take: (sent: SentEvent) => void, signal: AbortSignal) => Promise<void>;

/** The way to a conversation: over HTTP, or to a session in the same page. */
export interface Transport {
  read(window: WindowOptions): Promise<ServerSnapshot>;
  follow(after?: string): EventStream;
  /** Resolves once the run is stored, or has a place in the server's queue. */
  startRun(request: RunRequest, key: string): Promise<{ events: EventStream; log?: string | null }>;
  stop(): Promise<unknown>;
  steer(input: readonly Part[], log: string | undefined, key: string): Promise<unknown>;
  rewind(messageId: string): Promise<unknown>;
  cancel(callId: string): Promise<unknown>;
  delete(): Promise<unknown>;
  /** The bytes behind a reference, or a URL from which a browser can get them itself. */
  readFile(file: FilePart): Promise<Blob | Uint8Array | string | undefined>;
  /** Carries on a run that was cut off; with `ifDead`, only where a lock proves that. A server sees to this itself. */
  recover?(ifDead?: boolean): Promise<unknown>;
  openSocket?(): Promise<WebSocket>;
}
