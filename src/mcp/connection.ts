import { type Client, SdkHttpError } from "@modelcontextprotocol/client";
import type { Context } from "../core/types/context.ts";
import { after, noop, unlessAborted } from "../core/util/abort.ts";
import { within } from "./deadline.ts";
import { httpFor } from "./http.ts";
import { type Link, newLink } from "./link.ts";
import type { Remote } from "./options.ts";

const CLOSE_MS = 1000;

/** One user's sessions with one server: the current one, and those that have expired. */
export interface Connection {
  /** `work` is repeated once if the server refuses it for an expired session, and for nothing else. */
  readonly use: <T>(signal: AbortSignal, work: (client: Client) => Promise<T>) => Promise<T>;
  readonly redact: (text: string) => string;
  /** Never rejects. */
  readonly close: () => Promise<void>;
}

export function connectionTo(remote: Remote, url: URL, ctx: Context): Connection {
  const http = httpFor(remote, url, ctx);
  const closed = new AbortController();
  const links: Link[] = [];
  const expired = new Set<Link>();
  let current: Promise<Link> | undefined;
  let closing: Promise<void> | undefined;

  async function shakeHands(signal: AbortSignal): Promise<Link> {
    await http.ready();
    signal.throwIfAborted();
    const link = newLink(remote, url, http);
    links.push(link);
    await link.connect(signal);
    return link;
  }

  function session(): Promise<Link> {
    closed.signal.throwIfAborted();
    current ??= within(remote.connectTimeoutMs, closed.signal, shakeHands).catch((error) => {
      current = undefined;
      throw error;
    });
    return current;
  }

  async function use<T>(signal: AbortSignal, work: (client: Client) => Promise<T>, again = true): Promise<T> {
    const link = await unlessAborted(signal, session);
    try {
      return await work(link.client);
    } catch (error) {
      // The call's grace lets its cancellation out, also where nothing waits for `close`.
      if (signal.aborted) await Promise.all(link.farewells);
      if (!(error instanceof SdkHttpError && error.status === 404 && link.transport.sessionId)) throw error;
      // The old link stays open: its other calls must each learn whether they were refused or had begun.
      if (!expired.has(link)) current = undefined;
      expired.add(link);
      if (!again) throw error;
      return use(signal, work, false);
    }
  }

  async function sayGoodbye(link: Link): Promise<void> {
    await Promise.all(link.farewells);
    if (!expired.has(link)) await link.transport.terminateSession();
  }

  async function close(): Promise<void> {
    closed.abort(new Error("the connection has been closed"));
    let cancel = noop;
    await new Promise<unknown>((resolve) => {
      cancel = after(CLOSE_MS, () => resolve(undefined));
      Promise.allSettled(links.map(sayGoodbye)).then(resolve);
    });
    cancel();
    await Promise.allSettled(links.map(({ transport }) => transport.close()));
  }

  return { use, redact: http.redact, close: () => (closing ??= close()) };
}
