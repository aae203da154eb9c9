import { configError } from "../core/error.ts";
import { query, type Storage } from "./storage.ts";

/** While there is work, an alarm is never further off than this. It keeps the object awake, or brings it back. */
const WATCH_MS = 5000;
/** An alarm that fails comes again, later each time, up to this. */
const LONGEST_RETRY_MS = 600_000;

/** The object's one real alarm, which is set for the earliest of all that want to be woken. */
export class SharedAlarm {
  /** Bound now, since `SubclassAlarm` takes the place of these methods. */
  readonly #platform: Pick<Storage, "getAlarm" | "setAlarm" | "deleteAlarm">;
  /** `null` if none is set, and `undefined` until this instance knows. */
  #at: number | null | undefined;

  constructor(storage: Storage) {
    this.#platform = {
      getAlarm: storage.getAlarm?.bind(storage),
      setAlarm: storage.setAlarm.bind(storage),
      deleteAlarm: storage.deleteAlarm.bind(storage),
    };
  }

  /** An earlier alarm stays, also one that an earlier instance set. */
  async setBy(at: number): Promise<void> {
    if (this.#at === undefined) {
      const stored = (await this.#platform.getAlarm?.()) ?? null;
      if (this.#at === undefined) this.#at = stored;
    }
    if (this.#at !== null && this.#at <= at) return;
    this.#at = at;
    await this.#platform.setAlarm(at).catch((error) => {
      this.#at = undefined;
      throw error;
    });
  }

  /** For work that is under way, or about to be written. */
  watch(): Promise<void> {
    return this.setBy(Date.now() + WATCH_MS);
  }

  retryAfter(failures: number): Promise<void> {
    return this.setBy(Date.now() + Math.min(1000 * 2 ** failures, LONGEST_RETRY_MS));
  }

  onFired(): void {
    this.#at = null;
  }

  /** Only for one who knows that nothing needs an earlier alarm. `Infinity` sets none. */
  async moveTo(at: number): Promise<void> {
    this.#at = null;
    await (at === Infinity ? this.#platform.deleteAlarm() : this.setBy(at));
  }
}

/** As the platform does for an `alarm()` that throws. */
const MAX_RETRIES = 6;
const FIRST_RETRY_MS = 2000;

/**
 * The alarm of a class that extends ours. The class calls `setAlarm`, `getAlarm` and `deleteAlarm` on its storage as any
 * Durable Object does. Those would move the alarm that recovers a run, so they are replaced by ones that keep its time
 * in a table.
 */
export class SubclassAlarm {
  readonly #storage: Storage;
  readonly #handler: (info: object) => unknown;
  /** While its handler runs, the alarm that is being handled does not count as set. */
  #handling = false;

  constructor(storage: Storage, shared: SharedAlarm, handler: (info: object) => unknown) {
    this.#storage = storage;
    this.#handler = handler;
    Object.assign(storage, {
      getAlarm: async () => (this.#handling ? null : (this.next() ?? null)),
      deleteAlarm: async () => this.#store(undefined),
      setAlarm: async (time: number | Date) => {
        const at = Number(time);
        if (!Number.isFinite(at) || at <= 0) throw configError("setAlarm() takes a Date, or milliseconds since 1970.");
        this.#store(at);
        await shared.setBy(at);
      },
    });
  }

  next(): number | undefined {
    return this.#read()?.at;
  }

  /** Its time stays stored until the handler has returned, so a crash in the handler means another call. */
  async runIfDue(): Promise<void> {
    const { at = Infinity, retries = 0 } = this.#read() ?? {};
    if (at > Date.now()) return;
    this.#handling = true;
    try {
      await this.#handler({ isRetry: retries > 0, retryCount: retries, scheduledTime: at });
      if (this.#handling) this.#store(undefined);
    } catch (error) {
      const retryAt = retries < MAX_RETRIES ? Date.now() + FIRST_RETRY_MS * 2 ** retries : undefined;
      if (this.#handling) this.#store(retryAt, retries + 1);
      throw error;
    } finally {
      this.#handling = false;
    }
  }

  #read(): { readonly at: number; readonly retries: number } | undefined {
    const [row] = query(this.#storage, "SELECT at, retries FROM isolane_alarm") ?? [];
    return row && { at: Number(row.at), retries: Number(row.retries) };
  }

  #store(at: number | undefined, retries = 0): void {
    const { sql } = this.#storage;
    this.#handling = false;
    if (at === undefined) {
      query(this.#storage, "DELETE FROM isolane_alarm");
      return;
    }
    sql.exec("CREATE TABLE IF NOT EXISTS isolane_alarm (id INTEGER PRIMARY KEY, at REAL, retries INTEGER)");
    sql.exec("INSERT OR REPLACE INTO isolane_alarm VALUES (1, ?, ?)", at, retries);
  }
}
