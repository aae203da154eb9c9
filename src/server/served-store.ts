import type { FileStore } from "../core/types/files.ts";
import type { Store } from "../core/types/store.ts";
import { after, noop } from "../core/util/abort.ts";
import { handleWakeUp } from "../session/attend.ts";
import { coordinatorOf } from "../session/coordinator/coordinator.ts";
import { type Scheduler, wakeThrough } from "../session/scheduler/scheduler.ts";
import { ChangeNotifier } from "./changes.ts";
import { type Conversation, openConversation, type Runner } from "./conversation.ts";

export interface RequestContext {
  waitUntil(work: Promise<unknown>): void;
}

/** What a handler's options give for one `env`. */
export interface Resources {
  readonly env: unknown;
  readonly files: FileStore | undefined;
  readonly scheduler: Scheduler | undefined;
}

/** Within the 30 seconds that a Worker gives `waitUntil`. */
const LONGEST_WAIT_MS = 25_000;
const LONGEST_POLL_MS = 500;

/** One store as a handler serves it. */
export class ServedStore {
  readonly #runner: Runner;
  readonly #store: Store;
  readonly #notifier: ChangeNotifier | undefined;
  /** For each conversation that requests are writing to, their `env`, which `onChange` gets. */
  readonly #writers = new Map<string, { env: unknown; count: number }>();
  readonly #name: string;
  /** Those of the latest request, for work that no request began. */
  #latest: Resources;

  constructor(runner: Runner, name: string, store: Store, resources: Resources) {
    const { onChange, onError } = runner;
    this.#runner = runner;
    this.#name = name;
    this.#store = store;
    this.#latest = resources;
    this.#notifier =
      onChange &&
      new ChangeNotifier({
        coordinator: coordinatorOf(store),
        onChange,
        onError,
        envOf: (id) => this.#writers.get(id)?.env ?? this.#latest.env,
        scheduler: resources.scheduler && { wake: async (id, at) => this.open(id, this.#latest).wake?.(at) },
      });
    resources.scheduler?.listen(name, (id) => this.#onWakeUp(id));
  }

  open(id: string, resources: Resources, ctx?: RequestContext): Conversation {
    const { env, files, scheduler } = resources;
    this.#latest = resources;
    const wake = scheduler && wakeThrough(scheduler, this.#name, id);
    const keepAlive = (work: Promise<unknown>): void => {
      const written = this.#notifier ? this.#whileWriting(id, env, work) : work;
      ctx?.waitUntil?.(written.then(() => this.#untilNotified(id)));
    };
    return openConversation(this.#runner, { store: this.#store, files, env, wake, keepAlive }, id);
  }

  /** A rejection has the scheduler bring the wake-up again. */
  async #onWakeUp(id: string): Promise<void> {
    const conversation = this.open(id, this.#latest);
    try {
      await handleWakeUp(conversation);
      await this.#notifier?.onWakeUp(id);
    } catch (error) {
      conversation.report(error);
      throw error;
    }
  }

  async #whileWriting(id: string, env: unknown, work: Promise<unknown>): Promise<void> {
    const writers = this.#writers.get(id) ?? { env, count: 0 };
    writers.env = env;
    writers.count++;
    this.#writers.set(id, writers);
    await work.catch(noop);
    if (--writers.count === 0) this.#writers.delete(id);
  }

  /** It polls, since the call may be another request's, whose promises workerd lets no other request await. */
  async #untilNotified(id: string): Promise<void> {
    const deadline = Date.now() + LONGEST_WAIT_MS;
    for (let ms = 1; this.#notifier?.isOwed(id) && Date.now() < deadline; ms = Math.min(ms * 2, LONGEST_POLL_MS)) {
      await new Promise<void>((resolve) => after(ms, resolve));
    }
  }
}
