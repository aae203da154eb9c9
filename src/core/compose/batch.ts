import { optionsOf } from "../agent.ts";
import { type AgentError, configError, toAgentError } from "../error.ts";
import { isFileData } from "../messages/file.ts";
import { callRules } from "../run/options.ts";
import { follow } from "../run/run.ts";
import { start } from "../run/start.ts";
import { addUsage } from "../run/usage.ts";
import type { Agent, RunOptions } from "../types/agent.ts";
import type { Awaitable } from "../types/context.ts";
import type { RunResult } from "../types/events.ts";
import type { Input, Usage } from "../types/messages.ts";
import { noop, onAbort, unlessAborted } from "../util/abort.ts";
import { aFunction, aNumber, assertValid, checkOptions, isString, type Rule } from "../util/check.ts";
import { isObject } from "../util/json.ts";
import { rateLimitBrake } from "./brake.ts";

type RequiredUnless<Optional, Fields> = Optional extends true ? Partial<Fields> : Fields;

/** `input` is demanded unless an item is an input itself, and `options` as soon as the runs need an `app`. */
export type BatchOptions<Item, App = unknown> = {
  /** Runs in flight at once. Default 4; less than 1 means 1. */
  readonly concurrency?: number;
  /** Stops the runs in flight, which are still yielded, and starts no more. */
  readonly signal?: AbortSignal;
  /** Called before each entry is yielded. */
  readonly onProgress?: (progress: BatchProgress) => void;
} & RequiredUnless<
  [Item] extends [Input] ? true : false,
  { readonly input: (item: Item, index: number) => Awaitable<Input> }
> &
  RequiredUnless<
    undefined extends App ? true : false,
    { readonly options: (item: Item, index: number) => Awaitable<Omit<RunOptions<App>, "output">> }
  >;

export interface BatchProgress {
  readonly done: number;
  /** Of `done`, those with an error, or with any status but `completed`. */
  readonly failed: number;
  /** Known for an array, a set or a map. */
  readonly total: number | undefined;
  /** Of all the runs that have ended. */
  readonly usage: Usage;
}

export type BatchEntry<Item, Output> = { readonly index: number; readonly item: Item } & (
  | { readonly result: RunResult<Output>; readonly error?: undefined }
  | { readonly error: AgentError; readonly result?: undefined }
);

type Rest<Options> = Record<never, never> extends Options ? [options?: Options] : [options: Options];

const anIterable: Rule = [
  "an array or another iterable",
  (value) => !isString(value) && (Symbol.asyncIterator in Object(value) || Symbol.iterator in Object(value)),
];

/**
 * Runs the agent on each item, and yields each as it ends. An item is pulled only when a slot is free, and a slot is
 * free only once its entry has been taken, so memory stays flat. Leaving the loop stops the runs in flight.
 */
export async function* batch<Item, App = unknown, Output = undefined>(
  agent: Agent<App, Output>,
  items: Iterable<Item> | AsyncIterable<Item>,
  ...[given]: Rest<BatchOptions<NoInfer<Item>, NoInfer<App>>>
): AsyncGenerator<BatchEntry<Item, Output>, void, undefined> {
  const base = optionsOf(agent, "The first argument of batch()");
  assertValid("The items of batch()", items, anIterable);
  const rules = {
    concurrency: aNumber,
    signal: callRules.signal as Rule,
    input: aFunction,
    options: aFunction,
    onProgress: aFunction,
  };
  checkOptions("the options of batch()", given ?? {}, rules);
  const settings = { ...given } as BatchOptions<Input>;
  const source = Symbol.asyncIterator in items ? items[Symbol.asyncIterator]() : items[Symbol.iterator]();
  const total = Array.isArray(items)
    ? items.length
    : items instanceof Set || items instanceof Map
      ? items.size
      : undefined;
  const slots = Math.max(1, Math.floor(settings.concurrency ?? 4));
  const controller = new AbortController();
  const { signal } = controller;
  const brake = rateLimitBrake();
  const options = { ...base, middleware: [brake.middleware, ...base.middleware] };

  const ended: BatchEntry<Item, Output>[] = [];
  let usage: Usage | undefined;
  let running = 0;
  let pulled = 0;
  let pulling = false;
  let exhausted = false;
  let broken: { error: unknown } | undefined;
  let wake = noop;

  async function runItem(item: Input, index: number): Promise<RunResult> {
    if (!settings.input && isObject(item) && !("role" in item || "type" in item || isFileData(item))) {
      throw configError(`Item ${index} is no input by itself. Give batch() the option input: (item) => text.`);
    }
    const prepared = await unlessAborted(signal, async () => ({
      input: settings.input ? await settings.input(item, index) : item,
      own: await settings.options?.(item, index),
    })).catch((error) => {
      if (!signal.aborted) throw error;
    });
    if (!prepared)
      return { status: "aborted", text: "", messages: [], newMessages: [], pending: [], usage: noUsage(), steps: 0 };
    const { run, result } = start(options, prepared.input, prepared.own, { observe: brake.observe });
    follow(run, signal);
    return result.finally(() => {
      if (run.usage) usage = addUsage(usage, run.usage);
    });
  }

  async function launch(item: Item, index: number): Promise<void> {
    running++;
    try {
      const result = (await runItem(item as Input, index)) as RunResult<Output>;
      ended.push({ index, item, result });
    } catch (error) {
      ended.push({ index, item, error: toAgentError(error, "hook", "Preparing an item") });
    }
    running--;
    wake();
  }

  /** Apart from the loop below, so that a slow source holds back no finished entry. */
  async function pull(): Promise<void> {
    pulling = true;
    try {
      const next = await unlessAborted(signal, () => source.next());
      if (next.done) exhausted = true;
      else void launch(next.value, pulled++);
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
    for (let done = 0, failed = 0; ; ) {
      const more = !exhausted && !broken && !signal.aborted;
      if (more && !pulling && running + ended.length < slots) void pull();
      const entry = ended.shift();
      if (entry) {
        done++;
        if (entry.result?.status !== "completed") failed++;
        settings.onProgress?.({ done, failed, total, usage: usage ?? noUsage() });
        yield entry;
      } else if (running > 0 || pulling) await woken();
      else break;
    }
    // Only now, so that the runs that had begun are not lost with the source.
    if (broken) throw broken.error;
  } finally {
    unwatch();
    controller.abort();
    while (running > 0) await woken();
    // Not awaited: a source that hangs in `next` would hang here too.
    if (!exhausted) Promise.resolve(source.return?.()).catch(noop);
  }
}

function noUsage(): Usage {
  return { input: 0, output: 0 };
}
