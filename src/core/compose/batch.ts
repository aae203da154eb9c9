import { optionsOf } from "../agent.ts";
import { type AgentError, toAgentError } from "../error.ts";
import { start } from "../run/start.ts";
import type { Agent, Middleware, OptionsArgument, RunOptions } from "../types/agent.ts";
import type { Awaitable } from "../types/context.ts";
import type { Event, RunResult } from "../types/events.ts";
import type { Input } from "../types/messages.ts";
import { noop, onAbort, sleep, unlessAborted } from "../util/abort.ts";
import { aFunction, aNumber, anything, check, demand, isString } from "../util/check.ts";

export type BatchOptions<Item, App> = {
  /** Runs in flight at once. Default 4; less than 1 means 1. */
  readonly concurrency?: number;
  /** Stops the runs in flight, which are still yielded, and starts no more. */
  readonly signal?: AbortSignal;
  /** The input for an item. Default: the item itself. */
  readonly input?: (item: Item, index: number) => Awaitable<Input>;
} & (undefined extends App ? Partial<PerItem<Item, App>> : PerItem<Item, App>);

interface PerItem<Item, App> {
  /** The run options for an item. */
  readonly options: (item: Item, index: number) => Awaitable<Omit<RunOptions<App>, "output">>;
}

export type BatchEntry<Item, Output> = { readonly index: number; readonly item: Item } & (
  | { readonly result: RunResult<Output>; readonly error?: undefined }
  | { readonly error: AgentError; readonly result?: undefined }
);

/**
 * Runs the agent on each item, and yields each as it ends. An item is pulled only when a slot is free, and a slot is
 * free only once its entry has been taken, so memory stays flat. Leaving the loop stops the runs in flight.
 */
export async function* batch<Item, App = unknown, Output = undefined>(
  agent: Agent<App, Output>,
  items: Iterable<Item> | AsyncIterable<Item>,
  ...[given]: OptionsArgument<App, BatchOptions<NoInfer<Item>, NoInfer<App>>>
): AsyncGenerator<BatchEntry<Item, Output>, void, undefined> {
  const base = optionsOf(agent, "The first argument of batch()");
  const settings = { ...given } as BatchOptions<Item, unknown>;
  check("the options of batch()", settings, {
    concurrency: aNumber,
    signal: anything,
    input: aFunction,
    options: aFunction,
  });
  const source = iteratorOf(items);
  const slots = Math.max(1, Math.floor(settings.concurrency ?? 4));
  const controller = new AbortController();
  const { signal } = controller;
  const brake = rateLimitBrake();
  const options = { ...base, middleware: [...base.middleware, brake.middleware] };

  const ended: BatchEntry<Item, Output>[] = [];
  let running = 0;
  let pulled = 0;
  let pulling = false;
  let exhausted = false;
  let broken: { error: unknown } | undefined;
  let wake = noop;

  async function runItem(item: Item, index: number): Promise<void> {
    let unwatch = noop;
    try {
      const [input, own] = await unlessAborted(signal, () =>
        Promise.all([settings.input ? settings.input(item, index) : item, settings.options?.(item, index)]),
      );
      const { run, result } = start(options, input, own as RunOptions | undefined, { observe: brake.observe });
      unwatch = onAbort(signal, () => run.stop(undefined, signal.reason));
      ended.push({ index, item, result: (await result) as RunResult<Output> });
    } catch (thrown) {
      const error = toAgentError(thrown, "hook", "Preparing an item");
      brake.failed(error);
      ended.push({ index, item, error });
    }
    unwatch();
    running--;
    wake();
  }

  /** Apart from the loop below, so that a slow source holds back no finished entry. */
  async function pull(): Promise<void> {
    pulling = true;
    try {
      const next = await unlessAborted(signal, () => source.next());
      exhausted = next.done === true;
      if (!next.done) {
        running++;
        void runItem(next.value, pulled++);
      }
    } catch (error) {
      if (!signal.aborted) broken = { error };
    }
    pulling = false;
    wake();
  }

  const woken = (): Promise<void> =>
    new Promise((resolve) => {
      wake = resolve;
    });
  const unwatch = onAbort(settings.signal, () => controller.abort(settings.signal?.reason));
  try {
    while (true) {
      const more = !exhausted && !broken && !signal.aborted;
      if (more && !pulling && running + ended.length < slots) void pull();
      const entry = ended.shift();
      if (entry) yield entry;
      else if (running > 0 || pulling) await woken();
      else break;
    }
    // Only now, so that the runs that had begun are not lost with the source.
    if (broken) throw broken.error;
  } finally {
    unwatch();
    controller.abort();
    while (running > 0) await woken();
    if (!exhausted) Promise.resolve(source.return?.()).catch(noop);
  }
}

function iteratorOf<Item>(items: Iterable<Item> | AsyncIterable<Item>): Iterator<Item> | AsyncIterator<Item> {
  const isIterable = (value: unknown): boolean =>
    !isString(value) && (Symbol.asyncIterator in Object(value) || Symbol.iterator in Object(value));
  demand("The items of batch()", items, ["an array or another iterable", isIterable]);
  return Symbol.asyncIterator in items ? items[Symbol.asyncIterator]() : items[Symbol.iterator]();
}

/** When one run is told to wait, every run's next step waits with it. */
function rateLimitBrake() {
  let until = 0;
  const hold = (ms: number): void => {
    until = Math.max(until, Date.now() + Math.min(ms, 60_000));
  };
  const middleware: Middleware = {
    async model(request, next) {
      while (Date.now() < until) await sleep(until - Date.now(), request.signal);
      return next(request);
    },
  };
  return {
    middleware,
    observe(event: Event): void {
      if (event.type === "retry" && event.error.code === "rate-limit") hold(event.delayMs);
      // A sub-agent's events come wrapped in its call's progress.
      else if (event.type === "tool-progress" && (event.data as Event | null)?.type === "retry") {
        const inner = event.data as Partial<Extract<Event, { type: "retry" }>>;
        if (inner.error?.code === "rate-limit") hold(inner.delayMs ?? 0);
      }
    },
    failed(error: AgentError): void {
      if (error.code === "rate-limit") hold(error.retryAfterMs ?? 1000);
    },
  };
}
