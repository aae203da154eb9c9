import { type Client, SdkHttpError } from "@modelcontextprotocol/client";
import type { AgentError, Context } from "../core/index.ts";
import { unlessAborted } from "../extension/index.ts";
import { createHttp } from "./http.ts";
import type { McpAuth, ServerConfig } from "./options.ts";
import { createSession, type McpSession } from "./session.ts";
import { withConnectTimeout } from "./timeout.ts";

const CLOSE_MS = 1000;

/** One user's sessions with one server: the current one, and those that have expired. */
export interface Connection {
  /** `work` is repeated once if the server refuses it for an expired session, and for nothing else. */
  readonly use: <T>(signal: AbortSignal, work: (client: Client) => Promise<T>) => Promise<T>;
  readonly redact: (text: string) => string;
  /** A failure that a call has met and only the user can mend, such as a sign-in that has run out. */
  needsUser?: AgentError;
  /** Never rejects. */
  readonly close: () => Promise<void>;
}

export function createConnection(config: ServerConfig, url: URL, ctx: Context, auth?: McpAuth): Connection {
  const http = createHttp(config, url, ctx, auth);
  const closed = new AbortController();
  const sessions: McpSession[] = [];
  const expired = new Set<McpSession>();
  let current: Promise<McpSession> | undefined;
  let closing: Promise<void> | undefined;

  async function handshake(signal: AbortSignal): Promise<McpSession> {
    await http.ready();
    signal.throwIfAborted();
    const session = createSession(config, url, http);
    sessions.push(session);
    await session.connect(signal);
    return session;
  }

  function currentSession(): Promise<McpSession> {
    closed.signal.throwIfAborted();
    current ??= withConnectTimeout(config.connectTimeoutMs, closed.signal, handshake).catch((error) => {
      current = undefined;
      throw error;
    });
    return current;
  }

  async function use<T>(signal: AbortSignal, work: (client: Client) => Promise<T>, mayRetry = true): Promise<T> {
    const session = await unlessAborted(signal, currentSession);
    try {
      return await work(session.client);
    } catch (error) {
      // A stopped tool gets a grace period. Waiting here uses it to send the cancellation, even if nobody awaits `close`.
      if (signal.aborted) await Promise.all(session.cancellations);
      if (!(error instanceof SdkHttpError && error.status === 404 && session.transport.sessionId)) throw error;
      // The old session stays open: its other calls must each learn whether they were refused or had begun.
      if (!expired.has(session)) current = undefined;
      expired.add(session);
      if (!mayRetry) throw error;
      return use(signal, work, false);
    }
  }

  async function endSession(session: McpSession): Promise<void> {
    await Promise.all(session.cancellations);
    if (!expired.has(session)) await session.transport.terminateSession();
  }

  async function close(): Promise<void> {
    closed.abort(new Error("the connection has been closed"));
    await new Promise<void>((resolve) => {
      const timer = setTimeout(resolve, CLOSE_MS);
      Promise.allSettled(sessions.map(endSession)).then(() => resolve(clearTimeout(timer)));
    });
    await Promise.allSettled(sessions.map(({ transport }) => transport.close()));
  }

  return { use, redact: http.redact, close: () => (closing ??= close()) };
}
