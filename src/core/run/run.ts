import { AgentError, messageOf, toAgentError } from "../error.ts";
import type { CheckedAnswer } from "../tools/answers.ts";
import type { Budget, CallOptions, Middleware } from "../types/agent.ts";
import type { BackgroundControl } from "../types/background.ts";
import type { Awaitable, Context } from "../types/context.ts";
import type { EndEvent, Event, Outcome } from "../types/events.ts";
import type { Message, Usage } from "../types/messages.ts";
import { after, type Cancel, deferred, noop, onAbort } from "../util/abort.ts";
import { isFunction } from "../util/check.ts";
import { newId } from "../util/id.ts";
import type { RequestState } from "./attempt.ts";
import type { ParentCall } from "./child.ts";
import type { RunFiles } from "./files.ts";
import type { Journal, RunJournal } from "./journal.ts";
import { createListener, type Listener } from "./listener.ts";
import type { Options } from "./options.ts";
import { Scope } from "./scope.ts";

/** What the code that starts a run may add to it. */
export interface RunSetup {
  /** Default: a new one. */
  readonly id?: string;
  readonly sessionId?: string;
  readonly journal?: RunJournal;
  readonly files?: RunFiles;
  /** For a run that only takes one call through the pool. */
  readonly callJournal?: Journal;
  readonly background?: BackgroundControl;
  readonly parent?: ParentCall;
  /** A `model` hook inside all the others, whichever agent has the turn. */
  readonly innermost?: Middleware;
  /** Sees each event at once, before any listener. */
  readonly observe?: (event: Event) => void;
}

export type RunPhase =
  /** Its arguments are being read, or it waits for its turn. */
  | { readonly name: "starting" }
  /** Run middleware has control, before the loop or after it. */
  | { readonly name: "middleware" }
  | { readonly name: "looping"; readonly loop: Promise<Outcome> }
  /** It has its result, and is storing it and cleaning up. */
  | { readonly name: "ending" }
  | { readonly name: "closed" };

/** All the state of one run. Nothing else in isolane changes while it goes on. */
export interface Run {
  readonly setup: RunSetup;
  readonly journal: Journal | undefined;
  readonly files: RunFiles | undefined;
  readonly controller: AbortController;
  readonly signal: AbortSignal;
  ctx: Context;
  phase: RunPhase;
  options: Options;
  /** The agent's options, without the call's. */
  readonly baseOptions: Options;
  /** The options of the agent whose turn it is. Set with `setAgent`. */
  agentOptions: Options;
  /** That agent's middleware which has `onEvent`. */
  eventHooks: readonly Middleware[];
  listener: Listener | undefined;

  messages: Message[];
  /** The messages that were there before the run, by id. Unset until the history has been read. */
  oldMessages: Map<string, Message> | undefined;
  /** Given, and not yet acted on. */
  answers: readonly CheckedAnswer[];
  /** What a run middleware put after calls that still have to run. It joins once they have settled. */
  readonly heldBack: Message[];
  readonly announced: Set<Message>;
  callIds: Set<string>;

  budget: Budget | undefined;
  usage: Usage | undefined;
  steps: number;
  corrections: number;
  /** The model requests in flight, by their signals. */
  readonly requests: Map<AbortSignal, RequestState>;
  /** What aborts each `scope.callModel` that has not settled. */
  readonly modelCalls: Set<AbortController>;
  /** The `onUsage` calls that nobody has waited for yet. Each gives what to do about its outcome. */
  readonly usageHooks: Promise<() => void>[];

  /** What `scope.state` keeps. */
  readonly state: Map<object, unknown>;
  /** What `scope.defer` was given, or the end once those have been called. */
  cleanups: ((end: EndEvent) => Awaitable<unknown>)[] | EndEvent;
  /** Clears the run's own timers and signal listeners when it closes. */
  readonly cancels: Cancel[];

  /** Why the run rejects. */
  failure: AgentError | undefined;
  /** Why the signal fired, if it was for a limit. */
  outcome: Outcome | undefined;
  /** Resolves once the grace after a stop is over. */
  readonly graceOver: ReturnType<typeof deferred<undefined>>;
}

export function createRun(options: Options, { app, onEvent }: CallOptions<unknown>, setup: RunSetup): Run {
  const controller = new AbortController();
  const { signal } = controller;
  const run: Run = {
    setup,
    journal: setup.journal ?? setup.callJournal ?? setup.parent?.journal,
    files: setup.files ?? setup.parent?.run.files,
    controller,
    signal,
    // Set below, since its scope needs the run.
    ctx: undefined as never,
    phase: { name: "starting" },
    options,
    baseOptions: options,
    agentOptions: options,
    eventHooks: [],
    listener: undefined,
    messages: [],
    oldMessages: undefined,
    answers: [],
    heldBack: [],
    announced: new Set(),
    callIds: new Set(),
    budget: undefined,
    usage: undefined,
    steps: 0,
    corrections: 0,
    requests: new Map(),
    modelCalls: new Set(),
    usageHooks: [],
    state: new Map(),
    cleanups: [],
    // This watcher keeps the signal's listener in place, which each wait would otherwise add and remove.
    cancels: [onAbort(signal, noop)],
    failure: undefined,
    outcome: undefined,
    graceOver: deferred(),
  };
  const sessionId = setup.sessionId ?? setup.parent?.ctx.session?.id;
  const session = sessionId === undefined ? undefined : Object.freeze({ id: sessionId });
  run.ctx = Object.freeze({ runId: setup.id ?? newId(), signal, app, session, scope: Object.freeze(new Scope(run)) });
  if (isFunction(onEvent)) {
    run.listener = createListener(onEvent, (cause) =>
      failRun(run, new AgentError("hook", `The onEvent listener threw: ${messageOf(cause)}`, { cause })),
    );
  }
  return run;
}

export function setAgent(run: Run, options: Options): void {
  run.agentOptions = options;
  run.eventHooks = options.middleware.filter(({ onEvent }) => isFunction(onEvent));
}

/** Fires the run's signal, which is the one way to end a run early. */
export function stopRun(run: Run, reason?: unknown): void {
  if (run.phase.name === "closed" || run.signal.aborted) return;
  run.controller.abort(reason);
  // Set after the pool's own timer, so that middleware still sees a run whose tools used up the grace.
  run.cancels.push(after(run.options.abortGraceMs, () => run.graceOver.resolve(undefined)));
}

/** Stops the run, and has it reject. The first failure is the one that counts. */
export function failRun(run: Run, failure: AgentError): void {
  if (run.phase.name === "closed") return;
  run.failure ??= failure;
  stopRun(run, failure);
}

/** Stops the run when the caller's signal fires. */
export function stopOnAbort(run: Run, signal: AbortSignal | undefined): void {
  if (!isFunction(signal?.addEventListener)) return;
  run.cancels.push(onAbort(signal, () => stopRun(run, signal.reason)));
}

/** Waits for `work`, but after a stop no longer than the grace. */
export function withinGrace<T>(run: Run, work: Promise<T>): Promise<T | undefined> {
  return Promise.race([work, run.graceOver.promise]);
}

export function emit(run: Run, event: Event): void {
  if (run.phase.name === "closed") return;
  run.setup.observe?.(event);
  for (const middleware of run.eventHooks) callEventHook(run, middleware, event);
  run.listener?.push(event);
}

function callEventHook(run: Run, middleware: Middleware, event: Event): void {
  const fail = (error: unknown): void => failRun(run, toAgentError(error, "hook", "A middleware's onEvent"));
  try {
    const returned: unknown = middleware.onEvent?.(event, run.ctx);
    if (returned instanceof Promise) returned.catch(fail);
  } catch (error) {
    fail(error);
  }
}

/** Tells the journal and the listeners that a message has settled. */
export function announce<M extends Message>(run: Run, message: M): M {
  run.announced.add(message);
  if (run.phase.name !== "closed" && run.journal?.record(message) !== false) emit(run, { type: "message", message });
  return message;
}

export function append(run: Run, message: Message): void {
  run.messages.push(message);
  announce(run, message);
}
