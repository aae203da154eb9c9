import {
  type Awaitable,
  addUsage,
  assertValid,
  checkOptions,
  onAbort,
  type Rule,
  rules,
  toAgentError,
  unlessAborted,
} from "../../extension/index.ts";
import {
  type Agent,
  AgentError,
  type Input,
  type Middleware,
  type RunOptions,
  type RunResult,
  type Usage,
} from "../index.ts";
import { anAgent } from "./agent-ref.ts";
import { sharedRateLimit } from "./rate-limit.ts";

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

/** How far a batch has got. */
export interface BatchProgress {
  readonly done: number;
  /** Of `done`, those with an error, or with any status but `completed`. */
  readonly failed: number;
  /** Known for an array, a set or a map. */
  readonly total: number | undefined;
  /** Of all the runs that have ended. */
  readonly usage: Usage;
}

/** One item of a batch, with its run's result or its error. */
export type BatchEntry<Item, Output> = { readonly index: number; readonly item: Item } & (
  | { readonly result: RunResult<Output>; readonly error?: undefined }
  | { readonly error: AgentError; readonly result?: undefined }
);

type Rest<Options> = Record<never, never> extends Options ? [options?: Options] : [options: Options];

const anIterable: Rule = [
  "an array or another iterable",
  (value) => typeof value !== "string" && (Symbol.asyncIterator in Object(value) || Symbol.iterator in Object(value)),
];

/** A batch under way. */
interface Batch {
  readonly agent: Agent;
  readonly options: BatchOptions<Input>;
  readonly source: Iterator<Input> | AsyncIterator<Input>;
  readonly signal: AbortSignal;
  readonly rateLimit: Middleware;
  /** The controllers of the runs in flight. */
  readonly running: Set<AbortController>;
  /** Entries that wait to be taken. */
  readonly ended: BatchEntry<Input, unknown>[];
  sourceState: "ready" | "pulling" | "exhausted" | { readonly error: unknown };
  pulled: number;
  usage: Usage | undefined;
  /** Resolves the wait of `changed`. */
  wake?: () => void;
}

/**
 * Runs the agent on each item, and yields each as it ends. An item is pulled only when a slot is free, and a slot is
 * free only once its entry has been taken, so memory stays flat. Leaving the loop stops the runs in flight.
 *
 * @example
 * for await (const { item, result, error } of batch(labeller, tickets, { input: (ticket) => ticket.text })) {
 *   console.log(item.id, result?.output ?? error?.message);
 * }
 */
export async function* batch<Item, App = unknown, Output = undefined>(
  agent: Agent<App, Output>,
  items: Iterable<Item> | AsyncIterable<Item>,
  ...[given]: Rest<BatchOptions<NoInfer<Item>, NoInfer<App>>>
): AsyncGenerator<BatchEntry<Item, Output>, void, undefined> {
  checkArguments(agent, items, given ?? {});
  const options = { ...given } as BatchOptions<Input>;
  const source = Symbol.asyncIterator in items ? items[Symbol.asyncIterator]() : items[Symbol.iterator]();
  const total = sizeOf(items);
  const slots = Math.max(1, Math.floor(options.concurrency ?? 4));
  const controller = new AbortController();
  const state: Batch = {
    agent: agent as Agent,
    options,
    source: source as Batch["source"],
    signal: controller.signal,
    rateLimit: sharedRateLimit(),
    running: new Set(),
    ended: [],
    sourceState: "ready",
    pulled: 0,
    usage: undefined,
  };
  const { running, ended } = state;
  const stop = (): void => {
    for (const each of [controller, ...running]) each.abort(options.signal?.reason);
  };
  const unwatch = onAbort(options.signal, stop);
  try {
    for (let done = 0, failed = 0; ; ) {
      const hasRoom = running.size + ended.length < slots;
      if (hasRoom && state.sourceState === "ready" && !state.signal.aborted) void pull(state);
      const entry = ended.shift();
      if (entry) {
        done++;
        if (entry.result?.status !== "completed") failed++;
        options.onProgress?.({ done, failed, total, usage: state.usage ?? { input: 0, output: 0 } });
        yield entry as BatchEntry<Item, Output>;
      } else if (running.size > 0 || state.sourceState === "pulling") await changed(state);
      else break;
    }
    // Only now, so that the runs that had begun are not lost with the source.
    if (typeof state.sourceState === "object") throw state.sourceState.error;
  } finally {
    unwatch();
    stop();
    while (running.size > 0) await changed(state);
    // Not awaited: a source that hangs in `next` would hang here too.
    if (state.sourceState !== "exhausted") Promise.resolve(source.return?.()).catch(() => {});
  }
}

function checkArguments(agent: unknown, items: unknown, options: object): void {
  assertValid("The first argument of batch()", agent, anAgent);
  assertValid("The items of batch()", items, anIterable);
  checkOptions("the options of batch()", options, {
    concurrency: rules.number,
    signal: rules.signal,
    input: rules.function,
    options: rules.function,
    onProgress: rules.function,
  });
}

function sizeOf(items: unknown): number | undefined {
  if (Array.isArray(items)) return items.length;
  return items instanceof Set || items instanceof Map ? items.size : undefined;
}

function changed(state: Batch): Promise<void> {
  return new Promise((resolve) => {
    state.wake = resolve;
  });
}

/** Apart from the main loop, so that a slow source holds back no finished entry. */
async function pull(state: Batch): Promise<void> {
  state.sourceState = "pulling";
  try {
    const next = await unlessAborted(state.signal, () => state.source.next());
    state.sourceState = next.done ? "exhausted" : "ready";
    if (!next.done) void launch(state, next.value, state.pulled++);
  } catch (error) {
    state.sourceState = state.signal.aborted ? "ready" : { error };
  }
  state.wake?.();
}

async function launch(state: Batch, item: Input, index: number): Promise<void> {
  const controller = new AbortController();
  if (state.signal.aborted) controller.abort(state.signal.reason);
  state.running.add(controller);
  let entry: BatchEntry<Input, unknown>;
  try {
    entry = { index, item, result: await runItem(state, item, index, controller) };
  } catch (error) {
    entry = { index, item, error: toAgentError(error, "hook", "Preparing an item") };
  }
  const { usage } = entry.result ?? entry.error.result ?? {};
  // A run that failed before it used anything must not make the total's cost unknown.
  if (usage && (usage.input + usage.output > 0 || usage.cost !== undefined || entry.result?.status === "completed"))
    state.usage = addUsage(state.usage, usage);
  state.ended.push(entry);
  state.running.delete(controller);
  state.wake?.();
}

async function runItem(
  { agent, options, rateLimit }: Batch,
  item: Input,
  index: number,
  controller: AbortController,
): Promise<RunResult> {
  if (!options.input && !isInput(item)) {
    throw new AgentError(
      "config",
      `Item ${index} is no input by itself. Give batch() the option input: (item) => text.`,
    );
  }
  const { signal } = controller;
  const prepared = await unlessAborted(signal, async () => ({
    input: options.input ? await options.input(item, index) : item,
    own: await options.options?.(item, index),
  })).catch((error) => {
    if (!signal.aborted) throw error;
  });
  if (!prepared) {
    const usage = { input: 0, output: 0 };
    return { status: "aborted", text: "", messages: [], newMessages: [], pending: [], usage, steps: 0 };
  }
  const { signal: ownSignal, middleware = [], ...rest } = prepared.own ?? {};
  if (ownSignal !== undefined) assertValid('"signal" in the options', ownSignal, rules.signal);
  assertValid('"middleware" in the options', middleware, rules.array);
  const unwatch = onAbort(ownSignal, () => controller.abort(ownSignal?.reason));
  try {
    return await agent.run(prepared.input, { ...rest, signal, middleware: [rateLimit, ...middleware] });
  } finally {
    unwatch();
  }
}

/** Any other value is left to the run, which says what is wrong with it. */
function isInput(item: unknown): boolean {
  if (typeof item !== "object" || item === null || Array.isArray(item)) return true;
  return (
    "role" in item || "type" in item || item instanceof Blob || item instanceof ArrayBuffer || ArrayBuffer.isView(item)
  );
}
