import { AgentError, toAgentError } from "../error.ts";
import type { Usage } from "../types/messages.ts";
import type { Model, ModelRequest, Piece, Reply } from "../types/model.ts";
import { after, type Cancel, noop, onAbort, unlessAborted } from "../util/abort.ts";
import { retrying } from "../util/retry.ts";
import type { Run } from "./run.ts";
import { addUsage, assertPriced, awaitUsageHooks, soundUsage, spend, withCost } from "./usage.ts";

type Emit = (piece: Piece) => void;

/** One model request in flight. */
export interface RequestState {
  readonly request: ModelRequest;
  open: boolean;
  heardAt: number;
  cancelTimer: Cancel;
  /** What its pieces have reported so far. */
  usage: Usage | undefined;
  /** How many requests that the model has handed to others are in flight. Each has its own timeout. */
  innerInFlight: number;
  /** The usage of those that replied, which has been counted already. */
  readonly innerUsage: (Usage | undefined)[];
}

/** Repeats the request, and nothing else, while it fails in a way that may pass. */
export function withRetries(
  run: Run,
  request: ModelRequest,
  emit: Emit,
  retries = run.options.retries,
): Promise<Reply> {
  const { signal } = request;
  // An `onUsage` hook may refuse what a failed try has spent, and no further request may then be made.
  const afterHooks = async (): Promise<Reply> => {
    await unlessAborted(signal, () => awaitUsageHooks(run));
    return attempt(run, request, emit);
  };
  return retrying(
    () => (run.usageHooks.length > 0 ? afterHooks() : attempt(run, request, emit)),
    retries,
    signal,
    emit,
  );
}

/** One request, counted towards the run's usage. It settles at once on a stop or a silence, even if the model hangs. */
function attempt(run: Run, request: ModelRequest, emit: Emit): Promise<Reply> {
  const { signal } = request;
  const model = request.model as Model;
  return new Promise((resolve, reject) => {
    signal.throwIfAborted();
    assertPriced(run, model);
    const controller = new AbortController();
    const state = openRequest(run, request, controller.signal);

    function close(): void {
      state.open = false;
      state.cancelTimer();
      run.requests.delete(controller.signal);
      unwatch();
    }

    function fail(reason: unknown): void {
      if (!state.open) return;
      close();
      if (state.usage) spend(run, model.id, withCost(state.usage, model.price));
      controller.abort(reason);
      reject(reason);
    }

    function onPiece(piece: Piece): void {
      if (!state.open) return;
      state.heardAt = Date.now();
      if (piece.type === "usage") state.usage = soundUsage(piece.usage) ?? state.usage;
      else if (piece.type !== "alive") emit(piece);
    }

    async function generate(): Promise<void> {
      const sent = Object.freeze({ ...request, signal: controller.signal });
      const reply = await (run.files ? run.files.generate(run, sent, onPiece) : model.generate(sent, onPiece));
      if (!state.open) return;
      const reported = soundUsage(reply.usage) ?? state.usage;
      const usage = withCost(reported, model.price);
      close();
      if (!isCounted(run, state, reported)) spend(run, reply.model ?? model.id, usage);
      resolve({ model: model.id, ...reply, usage });
    }

    const unwatch = onAbort(signal, () => fail(signal.reason));
    watchForSilence(state, run.options.idleTimeoutMs, fail);
    generate().catch((error) => fail(toAgentError(error, "provider", `The model "${model.id}"`)));
  });
}

function openRequest(run: Run, request: ModelRequest, signal: AbortSignal): RequestState {
  const state: RequestState = {
    request,
    open: true,
    heardAt: Date.now(),
    cancelTimer: noop,
    usage: undefined,
    innerInFlight: 0,
    innerUsage: [],
  };
  run.requests.set(signal, state);
  return state;
}

/** One timer that looks at the clock costs far less than a new timer for each piece. */
function watchForSilence(state: RequestState, idleTimeoutMs: number, fail: (error: AgentError) => void): void {
  function check(): void {
    const left = state.innerInFlight > 0 ? idleTimeoutMs : state.heardAt + idleTimeoutMs - Date.now();
    if (left > 0) state.cancelTimer = after(left, check);
    else
      fail(
        new AgentError("timeout", `"${state.request.model.id}" sent nothing for ${idleTimeoutMs} ms (idleTimeoutMs).`),
      );
  }
  state.cancelTimer = after(idleTimeoutMs, check);
}

/** The usage objects that `scope.callModel` has handed out in this run. */
export function countedUsage(run: Run): WeakSet<Usage> {
  return run.ctx.scope?.state(countedUsage, () => new WeakSet<Usage>()) as WeakSet<Usage>;
}

/** A model such as a fallback passes on the usage of the requests that it made through the run, or their sum. */
function isCounted(run: Run, { innerUsage }: RequestState, usage: Usage | undefined): boolean {
  if (innerUsage.length === 0)
    return usage !== undefined && run.state.has(countedUsage) && countedUsage(run).has(usage);
  if (!usage) return true;
  const reported = innerUsage.filter((each) => each !== undefined);
  const sum = reported.reduce(addUsage, { input: 0, output: 0 });
  return [...reported, sum].some(({ input, output }) => input === usage.input && output === usage.output);
}
