import { AgentError, configError } from "../../core/error.ts";
import { after, noop } from "../../core/util/abort.ts";
import { aFunction, assertValid, checkOptions, isFunction, type Rule } from "../../core/util/check.ts";
import { sha256 } from "../files/references.ts";
import type { Scheduler } from "./scheduler.ts";

/** The part of a `PgBoss` that is used. It is the same in pg-boss 10 to 12. */
interface Boss {
  createQueue(name: string, options: { name: string; policy: "short" }): Promise<unknown>;
  send(name: string, data: object, options: { startAfter: number; singletonKey: string }): Promise<unknown>;
  fetch(name: string, options: { batchSize: number }): Promise<readonly Job[]>;
  deleteJob(name: string, ids: string[]): Promise<unknown>;
  on(event: "stopped", listener: () => void): unknown;
}

interface Job {
  readonly id: string;
  readonly data: unknown;
}

/** The options of `pgBossScheduler`. */
export interface PgBossSchedulerOptions {
  /** The pg-boss queue, which is created if need be. Give each app that shares a database its own. Default "isolane". */
  readonly queue?: string;
  /** Gets pg-boss's failures between requests, and each wake-up that found no listener. Both are tried again. */
  readonly onError?: (error: unknown) => void;
}

/** A job's data. */
interface WakeUp {
  /** `[host, id]` as JSON text, since an id may hold characters that `jsonb` refuses. */
  readonly target: string;
  readonly at: number;
  readonly failures?: number;
}

const BATCH_SIZE = 50;
const POLL_MS = 1000;
const LISTENER_TIMEOUT_MS = 15_000;
const LONGEST_RETRY_MS = 300_000;
const YEAR_MS = 365 * 24 * 60 * 60 * 1000;
const DEADLOCK = "40P01";

/** For a job whose server died while it held it. These override the defaults, under which pg-boss would drop it. */
const JOB_OPTIONS = {
  expireInSeconds: 20,
  retryLimit: 2_000_000_000,
  retryDelay: 0,
  retryBackoff: false,
  retentionSeconds: 315_360_000,
};

const aBoss: Rule = [
  "a started PgBoss, of pg-boss 10 or later",
  (value) => ["createQueue", "send", "fetch", "deleteJob", "on"].every((name) => isFunction(Object(value)[name])),
];
const aQueueName: Rule = [
  "a name of letters, digits, _ and -",
  (value) => typeof value === "string" && /^[\w-]+$/.test(value),
];

/**
 * A scheduler for any number of servers on one PostgreSQL. Each wake-up is a pg-boss job, so it outlasts every process.
 * It takes a `boss` that has been started, and stops when that does.
 *
 * @example
 * const boss = new PgBoss(process.env.DATABASE_URL);
 * await boss.start();
 * const chats = handler({ agent, store, authorize, scheduler: pgBossScheduler(boss) });
 */
export function pgBossScheduler(boss: Boss, options: PgBossSchedulerOptions = {}): Scheduler {
  assertValid("The first argument of pgBossScheduler()", boss, aBoss);
  checkOptions("the options of pgBossScheduler()", options, { queue: aQueueName, onError: aFunction });
  return new PgBossScheduler(boss, options);
}

/** Under the policy "short", a job is left out if one with the same key is still waiting. */
async function createQueue(boss: Boss, name: string): Promise<void> {
  try {
    await boss.createQueue(name, { name, policy: "short" });
  } catch (error) {
    // pg-boss 10 can deadlock when two queues are created at once. PostgreSQL lets one of the two through.
    if (Object(error).code !== DEADLOCK) throw error;
    await createQueue(boss, name);
  }
}

class PgBossScheduler implements Scheduler {
  readonly #boss: Boss;
  readonly #queue: string;
  readonly #report: (error: unknown) => void;
  readonly #listeners = new Map<string, (id: string) => Promise<void>>();
  #created: Promise<void> | undefined;
  #stopped = false;

  constructor(boss: Boss, { queue = "isolane", onError = noop }: PgBossSchedulerOptions) {
    this.#boss = boss;
    this.#queue = queue;
    this.#report = (error) => void Promise.resolve(error).then(onError).catch(noop);
    boss.on("stopped", () => {
      this.#stopped = true;
    });
  }

  async wake(host: string, id: string, at: number): Promise<void> {
    if (at !== Infinity) await this.#send({ target: JSON.stringify([host, id]), at });
  }

  listen(host: string, onWake: (id: string) => Promise<void>): void {
    if (this.#listeners.size === 0) this.#pollAfter(0);
    this.#listeners.set(host, onWake);
  }

  #ensureQueue(): Promise<void> {
    this.#created ??= createQueue(this.#boss, this.#queue).catch((error) => {
      this.#created = undefined;
      throw error;
    });
    return this.#created;
  }

  async #send(wakeUp: WakeUp): Promise<void> {
    await this.#ensureQueue();
    // All the failed wake-ups of one log share one retry, so that they do not add up during an outage.
    const key = `${wakeUp.target} ${wakeUp.failures ? "retry" : wakeUp.at}`;
    const singletonKey = await sha256(new TextEncoder().encode(key));
    // A delay, unlike a date, means the same whatever the database's clock says.
    const startAfter = Math.ceil(Math.min(Math.max(wakeUp.at - Date.now(), 0), YEAR_MS)) / 1000;
    await this.#boss.send(this.#queue, wakeUp, { ...JOB_OPTIONS, startAfter, singletonKey });
  }

  /** Not `boss.work()`: in pg-boss 10, a database that goes down during a job leaves a rejection unhandled there. */
  #pollAfter(ms: number): void {
    const timer = setTimeout(async () => {
      if (this.#stopped) return;
      const count = await this.#takeBatch().catch((error) => this.#stopped || this.#report(error));
      // Without jitter, a server that has no listener for a host could always poll just ahead of one that has.
      this.#pollAfter(count === BATCH_SIZE ? 0 : POLL_MS * (0.5 + Math.random()));
    }, ms);
    Object(timer).unref?.();
  }

  /** A job that is not deleted here expires, and pg-boss hands it out again. */
  async #takeBatch(): Promise<number> {
    await this.#ensureQueue();
    const jobs = await this.#boss.fetch(this.#queue, { batchSize: BATCH_SIZE });
    const done: string[] = [];
    await Promise.all(jobs.map(({ id, data }) => this.#handle(data as WakeUp).then(() => done.push(id), this.#report)));
    if (done.length > 0) await this.#boss.deleteJob(this.#queue, done);
    return jobs.length;
  }

  /** Resolves once the wake-up has been delivered, or is in the queue again. */
  async #handle(wakeUp: WakeUp): Promise<void> {
    if (wakeUp.at > Date.now()) return this.#send(wakeUp);
    const { target, failures = 0 } = wakeUp;
    const [host, id] = JSON.parse(target) as [string, string];
    try {
      await this.#deliver(host, id);
    } catch {
      const delayMs = Math.min(POLL_MS * 1.5 ** failures, LONGEST_RETRY_MS) + Math.random() * POLL_MS;
      await this.#send({ target, at: Date.now() + delayMs, failures: failures + 1 });
    }
  }

  /** A listener reports its own errors. */
  async #deliver(host: string, id: string): Promise<void> {
    const listener = this.#listeners.get(host);
    let cancel = noop;
    await new Promise<void>((resolve, reject) => {
      const fail = (error: Error): void => {
        this.#report(error);
        reject(error);
      };
      const subject = `A wake-up of ${JSON.stringify(id)} for the host ${JSON.stringify(host)}`;
      if (!listener) return fail(configError(`${subject} found no host of that name here, and will come again.`));
      cancel = after(LISTENER_TIMEOUT_MS, () =>
        fail(new AgentError("timeout", `${subject} took more than ${LISTENER_TIMEOUT_MS} ms, and will come again.`)),
      );
      listener(id).then(resolve, reject);
    }).finally(() => cancel());
  }
}
