import type { FileStore } from "../core/types/files.ts";
import type { Store } from "../core/types/store.ts";
import { after, noop } from "../core/util/abort.ts";
import { coordinatorOf } from "../session/coordinator/coordinator.ts";
import { ChangeNotifier } from "./changes.ts";
import { type Conversation, openConversation, type Runner } from "./conversation.ts";

export interface RequestContext {
  waitUntil(work: Promise<unknown>): void;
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
  /** For a write that no request of this handler's made. */
  #latestEnv: unknown;

  constructor(runner: Runner, store: Store) {
    const { onChange, onError } = runner;
    const envOf = (id: string): unknown => this.#writers.get(id)?.env ?? this.#latestEnv;
    this.#runner = runner;
    this.#store = store;
    this.#notifier = onChange && new ChangeNotifier({ coordinator: coordinatorOf(store), onChange, onError, envOf });
  }

  open(id: string, env: unknown, files: FileStore | undefined, ctx: RequestContext | undefined): Conversation {
    this.#latestEnv = env;
    const keepAlive = (work: Promise<unknown>): void => {
      const written = this.#notifier ? this.#whileWriting(id, env, work) : work;
      ctx?.waitUntil?.(written.then(() => this.#untilNotified(id)));
    };
    return openConversation(this.#runner, { store: this.#store, files, env, keepAlive }, id);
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
