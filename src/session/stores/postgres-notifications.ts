import { after, type Cancel, noop } from "../../core/util/abort.ts";
import type { KeptConnection } from "./postgres-connection.ts";
import { type PostgresPoolLike, transact } from "./postgres-pool.ts";
import type { SqlNotifications } from "./sql-driver.ts";
import { statement } from "./sql-tables.ts";

type Watcher = (notified: boolean) => void;

/** Work that is over sooner than this never pays for a LISTEN. */
const firstTickMs = 100;
const tickMs = 250;
const ticksPerProbe = 8;
/** How long a probe may take to come back once it is sent. */
const probeTicks = 3;

/** One LISTEN on one connection. */
interface Subscription {
  readonly connection: KeptConnection;
  readonly leave: Cancel;
  /** The payload of its probes. It has a space, which no watched name has. */
  readonly token: string;
  /** Whether its last probe came back. */
  hears: boolean;
  probe: "sending" | "awaited" | "heard";
  ticksSinceProbe: number;
}

/**
 * Wakes a pool's watchers by LISTEN. Behind a pooler, a LISTEN can succeed and then hear nothing. So it is trusted only
 * while probes that are sent through another connection come back, and at all other times watchers are told to poll.
 */
export class PostgresNotifications implements SqlNotifications {
  readonly channel = "isolane";
  readonly #pool: PostgresPoolLike;
  readonly #connect: () => KeptConnection;
  readonly #watchers = new Map<string, Set<Watcher>>();
  #subscription: Subscription | undefined;
  #cancelTick: Cancel = noop;

  constructor(pool: PostgresPoolLike, connect: () => KeptConnection) {
    this.#pool = pool;
    this.#connect = connect;
  }

  listen(name: string, watcher: Watcher): Cancel {
    if (this.#watchers.size === 0) this.#cancelTick = after(firstTickMs, () => this.#tick());
    const group = this.#watchers.get(name) ?? new Set();
    this.#watchers.set(name, group.add(watcher));
    return () => {
      if (!group.delete(watcher) || group.size > 0) return;
      this.#watchers.delete(name);
      if (this.#watchers.size > 0) return;
      this.#cancelTick();
      this.#unsubscribe();
    };
  }

  #tick(): void {
    // `pool.end()` waits for the connection.
    if (this.#pool.ending) {
      this.#unsubscribe();
      return;
    }
    this.#cancelTick = after(tickMs, () => this.#tick());
    if (this.#subscription?.connection.lost.aborted) this.#unsubscribe();
    this.#subscription ??= this.#subscribe();
    const subscription = this.#subscription;
    if (subscription.probe !== "sending") subscription.ticksSinceProbe++;
    if (subscription.probe === "awaited" && subscription.ticksSinceProbe > probeTicks) subscription.hears = false;
    if (subscription.ticksSinceProbe >= ticksPerProbe) void this.#probe(subscription);
    if (!subscription.hears) this.#pollAll();
  }

  #subscribe(): Subscription {
    const connection = this.#connect();
    const subscription: Subscription = {
      connection,
      leave: connection.join(),
      token: `probe ${crypto.randomUUID()}`,
      hears: false,
      probe: "sending",
      ticksSinceProbe: 0,
    };
    connection.onNotification = (payload) => this.#notified(subscription, payload);
    void connection.tryQuery(`LISTEN ${this.channel}`).then(() => this.#probe(subscription));
    return subscription;
  }

  #unsubscribe(): void {
    if (!this.#subscription) return;
    const { connection, leave } = this.#subscription;
    this.#subscription = undefined;
    connection.onNotification = noop;
    void connection.tryQuery(`UNLISTEN ${this.channel}`).then(leave);
  }

  async #probe(subscription: Subscription): Promise<void> {
    if (subscription !== this.#subscription) return;
    subscription.probe = "sending";
    subscription.ticksSinceProbe = 0;
    await transact(this.#pool, [statement("SELECT pg_notify(?, ?)", this.channel, subscription.token)]).catch(noop);
    if (subscription.probe === "sending") subscription.probe = "awaited";
  }

  #notified(subscription: Subscription, payload: string): void {
    for (const watcher of [...(this.#watchers.get(payload) ?? [])]) watcher(true);
    if (payload !== subscription.token) return;
    subscription.probe = "heard";
    // What changed between the last poll and the LISTEN has sent no notification to this connection.
    if (!subscription.hears) this.#pollAll();
    subscription.hears = true;
  }

  #pollAll(): void {
    for (const watcher of [...this.#watchers.values()].flatMap((group) => [...group])) watcher(false);
  }
}
