import { toAgentError } from "../../core/error.ts";
import { noop, onAbort, sleep, unlessAborted } from "../../core/util/abort.ts";
import { type Lock, localLock } from "./local-lock.ts";
import type { KeptConnection } from "./postgres-connection.ts";

type Connect = () => KeptConnection;

/** An advisory lock that the server has granted. */
interface Grant {
  /** Fires when its connection is gone, and the lock with it. */
  readonly lost: AbortSignal;
  /** Never rejects: a failure closes the connection, and so frees the lock as well. */
  release(): Promise<void>;
}

const longestPauseMs = 200;

/**
 * Advisory locks, which the server frees when their connection closes. All of a pool's locks share one connection,
 * and waiters ask again in place of blocking it, so any number of them leaves the rest of the pool free.
 */
export function postgresLock(connect: Connect): Lock {
  // PostgreSQL grants a connection a lock that it already holds, so this process's callers must queue here first.
  const queue = localLock();

  return (name, work, options = {}) =>
    queue(
      name,
      async () => {
        const grant = await acquire(connect, name, options.signal ?? new AbortController().signal, options.ifAvailable);
        if (!grant) return undefined;
        const done = new AbortController();
        const held = holdUntil(done.signal, connect, name, grant);
        try {
          return await work();
        } finally {
          done.abort();
          await held;
        }
      },
      options,
    );
}

async function tryLock(connection: KeptConnection, name: string): Promise<Grant | undefined> {
  const leave = connection.join();
  const row = await connection.query(
    "SELECT pg_try_advisory_lock(hashtextextended($1, 0))::int AS granted, pg_backend_pid() AS pid, " +
      "extract(epoch FROM NOW())::text AS now",
    [name],
  );
  connection.backend ??= { pid: Number(row?.pid), seenAt: String(row?.now) };
  if (Number(row?.granted) !== 1) {
    leave();
    return undefined;
  }
  const release = () =>
    connection.query("SELECT pg_advisory_unlock(hashtextextended($1, 0))", [name]).then(leave, leave);
  return { lost: connection.lost, release };
}

/** Rejects with the signal's reason, and then holds nothing. */
async function acquire(
  connect: Connect,
  name: string,
  signal: AbortSignal,
  ifAvailable = false,
): Promise<Grant | undefined> {
  for (let pauseMs = 10; ; pauseMs = Math.min(pauseMs * 2, longestPauseMs)) {
    signal.throwIfAborted();
    const asking = tryLock(connect(), name)
      // The connection may have died unnoticed. A new one tells whether the server has.
      .catch(() => tryLock(connect(), name))
      .catch((error) => Promise.reject(toAgentError(error, "store", `Locking ${JSON.stringify(name)}`)));
    const grant = await unlessAborted(signal, () => asking).catch((error) => {
      if (!signal.aborted) throw error;
      return undefined;
    });
    if (signal.aborted) {
      // A request that is already on its way may yet be granted.
      asking.then((late) => late?.release(), noop);
      throw signal.reason;
    }
    if (grant || ifAvailable) return grant;
    await sleep(pauseMs, signal);
  }
}

/** Takes the lock again whenever its connection is lost, so that others do not take a live run for a dead one. */
async function holdUntil(done: AbortSignal, connect: Connect, name: string, first: Grant): Promise<void> {
  let grant: Grant | undefined = first;
  while (!done.aborted) {
    if (grant && !grant.lost.aborted) await firstAbort([done, grant.lost]);
    else {
      grant = await acquire(connect, name, done).catch(() => undefined);
      // The server is down, or the work has ended.
      if (!grant) await sleep(longestPauseMs, done).catch(noop);
    }
  }
  await grant?.release();
}

/** Resolves when one of the signals, none of which has fired yet, fires. */
function firstAbort(signals: readonly AbortSignal[]): Promise<void> {
  return new Promise((resolve) => {
    const cancels = signals.map((signal) =>
      onAbort(signal, () => {
        for (const cancel of cancels) cancel();
        resolve();
      }),
    );
  });
}
