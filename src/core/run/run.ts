import { AgentError, messageOf } from "../error.ts";
import type { Job } from "../tools/call.ts";
import type { CallOptions } from "../types/agent.ts";
import type { Awaitable, Context } from "../types/context.ts";
import type { Event, Outcome } from "../types/events.ts";
import type { Answer, Message, Usage } from "../types/messages.ts";
import { after, type Cancel, noop, onAbort } from "../util/abort.ts";
import { isFunction } from "../util/check.ts";
import { newId } from "../util/id.ts";
import type { Options } from "./options.ts";

/** Where sessions and sub-agents plug into a run. */
export interface Seams {
  readonly session?: Context["session"];
  /** The run, and the call of it, that this run works for. Usage goes up this chain, and budgets come down. */
  readonly parent?: { readonly run: Run; readonly callId: string };
  /** Sees each event at once, before any listener. */
  readonly observe?: (event: Event) => void;
  /** A tool is about to start; `id` is that of its result. A rejection fails the run, and the tool does not start. */
  readonly starting?: (id: string) => Promise<void>;
  /** Between turns, and before a clean finish. The messages that it gives join the conversation, and get a reply. */
  readonly boundary?: () => Promise<readonly Message[]>;
  /** Whether a tool has a standing approval. */
  readonly allowed?: (name: string) => boolean;
  /** The run takes over from one that was cut off, whose messages begin at this position of the history. */
  readonly carryOnFrom?: number;
  /** What that run had used, since this one has only what is left of the limits. */
  readonly spent?: Pick<Run, "steps" | "usage">;
  /** Ids that have left the history, and that a new call must still not get. */
  readonly usedCallIds?: Iterable<string>;
}

/** A seam on a tool or a middleware: gives the options for the turn that follows `messages`. */
export const prepare: unique symbol = Symbol.for("isolane.prepare");
export interface Preparer {
  readonly [prepare]?: (options: Options, run: Run, messages: readonly Message[]) => Awaitable<Options>;
}

/** A seam on a context: leads back to its run, and from a tool's context to its call. */
export const link: unique symbol = Symbol.for("isolane.link");
export function linkOf(ctx: Context): { readonly run: Run; readonly job?: Job } {
  return (ctx as Context & { [link]: { run: Run } })[link];
}

/** All the state of one run. Nothing else in isolane changes while it goes on. */
export interface Run {
  readonly ctx: Context;
  readonly seams: Seams;
  options: Options;
  messages: Message[];
  /** Given, and not yet acted on. */
  answers: readonly Answer[];
  /** What a run middleware put after the calls that these answer. It joins once they have settled. */
  readonly deferred: Message[];
  readonly announced: Set<Message>;
  /**
   * By function: what each option gave, which is asked once so that a prompt stays the same through the run, and how
   * far each adapter has written the history.
   */
  readonly resolved: Map<unknown, unknown>;
  callIds: Set<string>;
  usage: Usage | undefined;
  steps: number;
  corrections: number;
  /** A forced tool choice has been met. */
  released: boolean;
  /** Why the signal fired, if not for a plain stop. */
  failure: AgentError | undefined;
  outcome: Outcome | undefined;
  /** Resolves once the grace after an abort is over. */
  readonly overdue: Promise<undefined>;
  /** Called when the run closes. */
  readonly cleanups: Cancel[];
  emit(event: Event): void;
  /** Fires the signal. With `failure`, the run then rejects. */
  stop(failure?: AgentError, reason?: unknown): void;
  /** Resolves when the listener has had every event so far, or is overdue. */
  delivered(): Awaitable<unknown>;
  close(): Promise<void>;
}

export function openRun(options: Options, { app, onEvent }: Omit<CallOptions<unknown>, "signal">, seams: Seams): Run {
  const controller = new AbortController();
  const linked = {} as { run: Run };
  const scope = {
    state<T>(key: object, create: () => T): T {
      if (!run.resolved.has(key)) run.resolved.set(key, create());
      return run.resolved.get(key) as T;
    },
  };
  const { signal } = controller;
  const ctx = Object.freeze({ runId: newId(), signal, app, session: seams.session, scope, [link]: linked });
  const backlog: Event[] = [];
  let delivering: Promise<void> | undefined;
  let busy = false;
  let closed = false;
  let expire: (nothing?: undefined) => void = noop;

  async function deliver(): Promise<void> {
    busy = true;
    for (const event of backlog) {
      try {
        const returned = closed || onEvent?.(event);
        if (isFunction((returned as Promise<void> | undefined)?.then)) await returned;
      } catch (cause) {
        run.stop(new AgentError("hook", `The onEvent listener threw: ${messageOf(cause)}`, { cause }));
      }
    }
    backlog.length = 0;
    busy = false;
  }

  const run: Run = {
    ctx,
    seams,
    options,
    messages: [],
    answers: [],
    deferred: [],
    announced: new Set(),
    resolved: new Map(),
    callIds: new Set(),
    usage: undefined,
    steps: 0,
    corrections: 0,
    released: false,
    failure: undefined,
    outcome: undefined,
    overdue: new Promise((resolve) => {
      expire = resolve;
    }),
    // This watcher keeps the signal's listener in place, which each wait would otherwise add and remove.
    cleanups: [onAbort(controller.signal, noop)],
    emit(event) {
      if (closed) return;
      seams.observe?.(event);
      if (!isFunction(onEvent)) return;
      backlog.push(event);
      if (!busy) delivering = deliver();
    },
    stop(failure, reason = failure) {
      if (closed) return;
      run.failure ??= failure;
      if (controller.signal.aborted) return;
      controller.abort(reason);
      // Set after the pool's own timer, so that middleware still sees a run whose tools used up the grace.
      run.cleanups.push(after(run.options.abortGraceMs, expire));
    },
    delivered: () => busy && Promise.race([delivering, run.overdue]),
    async close() {
      if (busy) await run.delivered();
      closed = true;
      for (const cleanup of run.cleanups) cleanup();
    },
  };
  linked.run = Object.assign(run, seams.spent);
  return run;
}

/** Stops the run when the caller's signal fires. */
export function follow(run: Run, signal: AbortSignal | undefined): void {
  if (!isFunction(signal?.addEventListener)) return;
  run.cleanups.push(onAbort(signal, () => run.stop(undefined, signal.reason)));
}

/** Tells listeners that a message is settled. */
export function announce<M extends Message>(run: Run, message: M): M {
  run.announced.add(message);
  run.emit({ type: "message", message });
  return message;
}

export function append(run: Run, message: Message): void {
  run.messages.push(message);
  announce(run, message);
}
