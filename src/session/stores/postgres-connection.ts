import { type Cancel, noop, unlessAborted } from "../../core/util/abort.ts";
import { type NotifyingConnection, type PostgresConnection, type PostgresPoolLike, transact } from "./postgres-pool.ts";
import type { SqlRow } from "./sql-driver.ts";
import { statement } from "./sql-tables.ts";

const heartbeatMs = 500;

/** Counted in heartbeats and not by the clock, so that a blocked event loop is not taken for a silent server. */
const maxSilentBeats = 10;

/** A server process that has held our locks. A later process with the same `pid` has started after `seenAt`. */
export interface Backend {
  readonly pid: number;
  /** The server's time, in seconds since 1970. */
  readonly seenAt: string;
}

/**
 * A connection that is kept out of the pool, because locks and LISTEN last only as long as their connection. It goes
 * back when its last user leaves. It is destroyed when it fails or falls silent, and `lost` then fires.
 */
export class KeptConnection {
  backend: Backend | undefined;
  onNotification: (payload: string) => void = noop;
  readonly #lost = new AbortController();
  readonly #connecting: Promise<PostgresConnection & NotifyingConnection>;
  readonly #heartbeat = setInterval(() => this.#beat(), heartbeatMs);
  #queue: Promise<unknown>;
  #users = 0;
  #state: "open" | "closing" | "closed" = "open";
  #queries = 0;
  /** Of the query that is on its way. `undefined` if none is. */
  #silentBeats: number | undefined;

  constructor(pool: PostgresPoolLike) {
    this.#connecting = connect(pool) as Promise<PostgresConnection & NotifyingConnection>;
    this.#queue = this.#connecting.then((connection) => {
      connection.on("error", this.#destroy);
      connection.on("notification", this.#notified);
    }, this.#destroy);
  }

  get lost(): AbortSignal {
    return this.#lost.signal;
  }

  get isOpen(): boolean {
    return this.#state === "open";
  }

  /** Keeps the connection until the returned function is called. */
  join(): Cancel {
    this.#users++;
    return () => {
      if (--this.#users > 0 || !this.isOpen) return;
      this.#state = "closing";
      void this.#queue.then(() => this.#release(false));
    };
  }

  /** After a failure nobody knows which locks the connection holds, so it is destroyed. */
  query(sql: string, params?: (string | number)[]): Promise<SqlRow | undefined> {
    const reply = this.#enqueue(sql, params);
    this.#queue = reply.catch(this.#destroy);
    return reply;
  }

  /** For a statement that a pooler may refuse. The connection stays. */
  async tryQuery(sql: string): Promise<void> {
    this.#queue = this.#enqueue(sql).catch(noop);
    await this.#queue;
  }

  /** Queries run one at a time, as `pg` asks. */
  async #enqueue(sql: string, params?: (string | number)[]): Promise<SqlRow | undefined> {
    this.#queries++;
    try {
      await this.#queue;
      const connection = await this.#connecting;
      this.#silentBeats = 0;
      return (await unlessAborted(this.lost, () => connection.query(sql, params))).rows[0];
    } finally {
      this.#silentBeats = undefined;
      this.#queries--;
    }
  }

  /** A query now and then finds a dead connection, and keeps a server or a NAT from closing an idle one. */
  #beat(): void {
    if (this.#queries === 0 && this.isOpen) this.query("SELECT 1").catch(noop);
    else if (this.#silentBeats !== undefined && ++this.#silentBeats > maxSilentBeats) {
      this.#destroy(new Error(`the connection for locks gave no answer for ${maxSilentBeats * heartbeatMs} ms`));
    }
  }

  readonly #notified = ({ payload = "" }: { readonly payload?: string | undefined }): void =>
    this.onNotification(payload);

  readonly #destroy = (reason?: unknown): void => {
    this.#release(true);
    this.#lost.abort(reason);
  };

  #release(broken: boolean): void {
    if (this.#state === "closed") return;
    this.#state = "closed";
    clearInterval(this.#heartbeat);
    this.#connecting
      .then((connection) => {
        connection.off("notification", this.#notified);
        if (!broken) connection.off("error", this.#destroy);
        connection.release(broken);
      })
      .catch(noop);
  }
}

/** Gives the one connection that a pool's locks and watchers share, and a new one once that has closed. */
export function sharedConnection(pool: PostgresPoolLike): () => KeptConnection {
  let current: KeptConnection | undefined;
  /** The server may not know that their connections are gone, and would keep their locks for hours. */
  const orphans = new Set<Backend>();

  function endOrphans(): void {
    const sql =
      "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE pid = ? AND extract(epoch FROM backend_start) <= ?";
    for (const orphan of orphans) {
      transact(pool, [statement(sql, orphan.pid, orphan.seenAt)]).then(
        () => orphans.delete(orphan),
        // The role may not end it (42501), and asking again would not help.
        (error) => error?.code === "42501" && orphans.delete(orphan),
      );
    }
  }

  return () => {
    if (current?.isOpen) return current;
    const connection = new KeptConnection(pool);
    connection.lost.addEventListener("abort", () => {
      if (!connection.backend) return;
      orphans.add(connection.backend);
      endOrphans();
    });
    endOrphans();
    current = connection;
    return connection;
  };
}

/** To keep a pool's only connection would deadlock the work under a lock, so such a pool gets a second pool. */
async function connect(pool: PostgresPoolLike): Promise<PostgresConnection> {
  if (pool.options?.max !== 1) return pool.connect();
  const Pool = pool.constructor as new (options: unknown) => PostgresPoolLike;
  const second = new Pool(pool.options);
  second.on("error", noop);
  const connection = await second.connect();
  const { release } = connection;
  // No one else can end the second pool, so its connection must not idle there.
  return Object.assign(connection, { release: () => release(true) });
}
