import { toAgentError } from "../../core/error.ts";
import { type Lock, localLock } from "./local-lock.ts";
import { ignore, type PostgresConnection, type PostgresPoolLike } from "./postgres-pool.ts";

type Release = () => Promise<void>;

const longestPauseMs = 200;

/**
 * Advisory locks, which the server frees when their connection closes. All of a pool's locks share one connection,
 * and waiters ask again in place of blocking it, so any number of them leaves the rest of the pool free.
 */
export function postgresLock(pool: PostgresPoolLike): Lock {
  // PostgreSQL grants a connection a lock that it already holds, so this process's callers must queue here first.
  const queue = localLock();
  let shared: ReturnType<typeof lockConnection> | undefined;

  async function tryLock(name: string): Promise<Release | undefined> {
    if (!shared?.isOpen()) shared = lockConnection(pool);
    const { call, join } = shared;
    const leave = join();
    // A failed call has closed the connection, and so freed the lock as well.
    const release = () => call("pg_advisory_unlock", name).then(leave, leave);
    if (await call("pg_try_advisory_lock", name)) return release;
    leave();
    return undefined;
  }

  async function acquire(name: string, signal?: AbortSignal, ifAvailable?: boolean): Promise<Release | undefined> {
    for (let pauseMs = 10; !signal?.aborted; pauseMs = Math.min(pauseMs * 2, longestPauseMs)) {
      const release = await tryLock(name)
        // The connection may have died unnoticed. A new one tells whether the server has.
        .catch(() => tryLock(name))
        .catch((error) => Promise.reject(toAgentError(error, "store", `Locking ${JSON.stringify(name)}`)));
      if (release || ifAvailable) return release;
      let timer: ReturnType<typeof setTimeout> | undefined;
      await untilAborted(new Promise((resolve) => (timer = setTimeout(resolve, pauseMs))), signal);
      clearTimeout(timer);
    }
    return undefined;
  }

  return (name, work, options = {}) =>
    queue(
      name,
      async () => {
        const { signal, ifAvailable } = options;
        const acquiring = acquire(name, signal, ifAvailable);
        const release = await untilAborted(acquiring, signal);
        if (signal?.aborted) {
          // A request that is already on its way may yet be granted.
          acquiring.then((late) => late?.(), ignore);
          throw signal.reason;
        }
        try {
          return release && (await work());
        } finally {
          await release?.();
        }
      },
      options,
    );
}

/** A connection that goes back to the pool when its last user leaves, and is destroyed at its first failure. */
function lockConnection(pool: PostgresPoolLike) {
  const connecting = connect(pool);
  let open = true;
  let users = 0;
  let last: Promise<unknown> = connecting.then((connection) => connection.on("error", destroy));

  function close(broken: boolean) {
    if (!open) return;
    open = false;
    connecting
      .then((connection) => {
        if (!broken) connection.off("error", destroy);
        connection.release(broken);
      })
      .catch(ignore);
  }

  function destroy() {
    close(true);
  }

  return {
    isOpen: () => open,
    join() {
      users++;
      return () => {
        if (--users === 0) close(false);
      };
    },
    /** Calls run one at a time, as `pg` asks. After one has failed, so do all that follow. */
    call(lockFunction: string, name: string): Promise<boolean> {
      const reply = last.then(async () => {
        const sql = `SELECT ${lockFunction}(hashtextextended($1, 0))::int AS done`;
        const { rows } = await (await connecting).query(sql, [name]);
        return Number(rows[0]?.done) === 1;
      });
      last = reply;
      reply.catch(destroy);
      return reply;
    },
  };
}

/** To keep a pool's only connection would deadlock the work under the lock, so such a pool gets a twin. */
async function connect(pool: PostgresPoolLike): Promise<PostgresConnection> {
  if (pool.options?.max !== 1) return pool.connect();
  const Pool = pool.constructor as new (options: unknown) => PostgresPoolLike;
  const twin = new Pool(pool.options);
  twin.on("error", ignore);
  const connection = await twin.connect();
  const { release } = connection;
  // No one else can end the twin, so its connection must not idle there.
  return Object.assign(connection, { release: () => release(true) });
}

function untilAborted<T>(promise: Promise<T>, signal: AbortSignal | undefined): Promise<T | undefined> {
  return new Promise((resolve, reject) => {
    const stop = () => resolve(undefined);
    if (signal?.aborted) stop();
    signal?.addEventListener("abort", stop, { once: true });
    promise.then(resolve, reject).finally(() => signal?.removeEventListener("abort", stop));
  });
}
