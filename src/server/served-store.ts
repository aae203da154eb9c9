import type { FileStore } from "../core/types/files.ts";
import type { Store } from "../core/types/store.ts";
import { after, noop } from "../core/util/abort.ts";
import { aPositive, isFunction, orFunction, type Rule, type Rules } from "../core/util/check.ts";
import { coordinatorOf } from "../session/coordinator/coordinator.ts";
import { aFileStore } from "../session/files/storage.ts";
import { aScheduler, type Scheduler, wakeThrough } from "../session/scheduler/scheduler.ts";
import { ChangeNotifier, type OnChange, type Topic } from "./changes.ts";
import { type Platform, resolveOption } from "./conversation.ts";
import { type OnError, reporter } from "./replies.ts";

export interface RequestContext {
  waitUntil(work: Promise<unknown>): void;
}

/** What a handler serves: an agent's conversations, or a workflow's jobs. `Opened` is one of them. */
export interface Service<Opened, Told> {
  /** The name under which its wake-ups go. */
  readonly name: string;
  readonly topic: Topic<Told>;
  readonly onChange: OnChange<unknown, Told> | undefined;
  readonly onError: OnError | undefined;
  open(platform: Platform, id: string): Opened;
  onWakeUp(opened: Opened): Promise<unknown>;
}

interface ResourceOptions<Env> {
  readonly store: Store | ((env: Env) => Store);
  readonly files?: FileStore | ((env: Env) => FileStore);
  readonly scheduler?: Scheduler | ((env: Env) => Scheduler);
}

/** What those options give for one `env`. */
interface Resources {
  readonly env: unknown;
  readonly files: FileStore | undefined;
  readonly scheduler: Scheduler | undefined;
}

const aStore: Rule = ["a store, such as memoryStore()", (value) => isFunction((value as Store | undefined)?.append)];

export function resourceRules(): Rules {
  return { store: orFunction(aStore), scheduler: orFunction(aScheduler), pollMs: aPositive };
}

/** Gives the function that opens an id for a request. Options that are functions are called once for each `env` object. */
export function serve<Env, Opened, Told extends { readonly id: string }>(
  service: Service<Opened, Told>,
  options: ResourceOptions<Env>,
): (id: string, env: Env, ctx: RequestContext | undefined) => Opened {
  type Resolved = readonly [ServedStore<Opened, Told>, Resources];
  const byStore = new WeakMap<Store, ServedStore<Opened, Told>>();
  const byEnv = new WeakMap<object, Resolved>();

  function resolve(env: Env): Resolved {
    const store = resolveOption("store", options.store, aStore, env) as Store;
    const files = resolveOption("files", options.files, aFileStore, env);
    const resources = { env, files, scheduler: resolveOption("scheduler", options.scheduler, aScheduler, env) };
    const served = byStore.get(store) ?? new ServedStore(service, store, resources);
    byStore.set(store, served);
    return [served, resources];
  }

  // If nothing needs an `env`, wake-ups and changes are handled from now on, and not from the first request.
  if (![options.store, options.files, options.scheduler].some(isFunction)) resolve(undefined as Env);

  return (id, env, ctx) => {
    const key = Object(env) === env ? (env as object) : options;
    const [served, resources] = byEnv.get(key) ?? resolve(env);
    byEnv.set(key, [served, resources]);
    return served.open(id, { ...resources, env }, ctx);
  };
}

/** Within the 30 seconds that a Worker gives `waitUntil`. */
const LONGEST_WAIT_MS = 25_000;
const LONGEST_POLL_MS = 500;

/** One store as a handler serves it. */
class ServedStore<Opened, Told extends { readonly id: string }> {
  readonly #service: Service<Opened, Told>;
  readonly #store: Store;
  readonly #notifier: ChangeNotifier<Told> | undefined;
  /** For each log that requests are writing to, their `env`, which `onChange` gets. */
  readonly #writers = new Map<string, { env: unknown; count: number }>();
  /** Those of the latest request, for work that no request began. */
  #latest: Resources;

  constructor(service: Service<Opened, Told>, store: Store, resources: Resources) {
    const { name, topic, onChange, onError } = service;
    this.#service = service;
    this.#store = store;
    this.#latest = resources;
    this.#notifier =
      onChange &&
      new ChangeNotifier({
        topic,
        coordinator: coordinatorOf(store),
        onChange,
        onError,
        envOf: (id) => this.#writers.get(id)?.env ?? this.#latest.env,
        scheduler: resources.scheduler && { wake: async (id, at) => this.#wakeOf(id, this.#latest)?.(at) },
      });
    resources.scheduler?.listen(name, (id) => this.#onWakeUp(id));
  }

  open(id: string, resources: Resources, ctx?: RequestContext): Opened {
    const { env, files } = resources;
    this.#latest = resources;
    const wake = this.#wakeOf(id, resources);
    const keepAlive = (work: Promise<unknown>): void => {
      const written = this.#notifier ? this.#whileWriting(id, env, work) : work;
      ctx?.waitUntil?.(written.then(() => this.#untilNotified(id)));
    };
    return this.#service.open({ store: this.#store, files, env, wake, keepAlive }, id);
  }

  #wakeOf(id: string, { scheduler }: Resources): Platform["wake"] {
    return scheduler && wakeThrough(scheduler, this.#service.name, id);
  }

  /** A rejection has the scheduler bring the wake-up again. */
  async #onWakeUp(id: string): Promise<void> {
    try {
      await this.#service.onWakeUp(this.open(id, this.#latest));
      await this.#notifier?.onWakeUp(id);
    } catch (error) {
      reporter(this.#service.onError, id)(error);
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
