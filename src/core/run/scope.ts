import { type AgentError, configError, toAgentError } from "../error.ts";
import { toMessage } from "../messages/read.ts";
import { repair } from "../messages/repair.ts";
import type { BackgroundControl } from "../types/background.ts";
import type { Awaitable, Context, ToolContext } from "../types/context.ts";
import type { EndEvent } from "../types/events.ts";
import type { AssistantMessage, Message } from "../types/messages.ts";
import type { ModelRequest } from "../types/model.ts";
import type { ModelCall, ModelCallOptions, ResolvedOptions, RunScope } from "../types/scope.ts";
import { noop, onAbort } from "../util/abort.ts";
import { aFunction, aModel, assertValid } from "../util/check.ts";
import { countedUsage, type RequestState, withRetries } from "./attempt.ts";
import { failRun, type Run } from "./run.ts";

/**
 * What an extension can do with the run of this context. A tool's context gives a scope that can also run a child.
 *
 * @example
 * const seen = scopeOf(ctx).state(key, () => new Set<string>());
 */
export function scopeOf<C extends Context>(ctx: C): NonNullable<C["scope"]> {
  if (ctx?.scope) return ctx.scope;
  throw configError("This needs the context of a run. To call a tool by itself, use runTools().");
}

/** The public face of a run. It is a class so that the run itself stays out of reach. */
export class Scope implements RunScope {
  readonly #run: Run;

  constructor(run: Run) {
    this.#run = run;
  }

  get baseOptions(): ResolvedOptions {
    return this.#run.baseOptions;
  }

  get runOptions(): ResolvedOptions {
    return this.#run.options;
  }

  get agentOptions(): ResolvedOptions {
    return this.#run.agentOptions;
  }

  get messages(): readonly Message[] {
    return Object.freeze([...this.#run.messages]);
  }

  get parent(): ToolContext | undefined {
    return this.#run.setup.parent?.ctx;
  }

  get background(): BackgroundControl | undefined {
    return this.#run.setup.background;
  }

  state<T>(key: object, create: () => T): T {
    const { state } = this.#run;
    if (!state.has(key)) state.set(key, create());
    return state.get(key) as T;
  }

  defer(cleanup: (end: EndEvent) => Awaitable<unknown>): void {
    assertValid("The argument of defer()", cleanup, aFunction);
    const { cleanups } = this.#run;
    if (Array.isArray(cleanups)) cleanups.push(cleanup);
    // The run has ended without waiting for the caller, who must still get to release what it holds.
    else Promise.resolve(cleanups).then(cleanup).catch(noop);
  }

  fail(error: AgentError): void {
    failRun(this.#run, toAgentError(error, "hook", "An extension"));
  }

  async readStoredFile(url: string): Promise<Uint8Array | undefined> {
    return this.#run.files?.read(url);
  }

  callModel(call: ModelCall, options?: ModelCallOptions): Promise<AssistantMessage> {
    return callModel(this.#run, call, options);
  }
}

/** The request in flight that a model is handing on, as a fallback does. A wrapper may have replaced its signal. */
function requestBehind(
  { requests, signal: runSignal }: Run,
  { signal, messages }: ModelCall,
): RequestState | undefined {
  if (!signal || signal === runSignal) return undefined;
  return requests.get(signal) ?? [...requests.values()].findLast(({ request }) => request.messages === messages);
}

async function callModel(run: Run, call: ModelCall, options: ModelCallOptions = {}): Promise<AssistantMessage> {
  assertValid('"model" in callModel()', call?.model, aModel);
  const { signal: ownSignal = run.signal } = call;
  const outer = requestBehind(run, call);
  const controller = new AbortController();
  const request: ModelRequest = {
    instructions: undefined,
    tools: [],
    settings: {},
    headers: {},
    output: undefined,
    context: run.ctx,
    ...call,
    messages: call.messages === outer?.request.messages ? outer.request.messages : Object.freeze(repair(call.messages)),
    signal: controller.signal,
  };
  const unwatchers = [run.signal, ownSignal].map((signal) => onAbort(signal, () => controller.abort(signal.reason)));
  run.modelCalls.add(controller);
  if (run.phase.name === "closed") controller.abort();
  if (outer) outer.innerInFlight++;
  try {
    const given = await withRetries(run, request, options.emit ?? noop, options.retries);
    const reply = toMessage({ ...given, role: "assistant" }, "The model's reply") as AssistantMessage;
    outer?.innerUsage.push(reply.usage);
    if (reply.usage) countedUsage(run).add(reply.usage);
    return reply;
  } finally {
    run.modelCalls.delete(controller);
    for (const unwatch of unwatchers) unwatch();
    if (outer) {
      outer.innerInFlight--;
      outer.heardAt = Date.now();
    }
  }
}
