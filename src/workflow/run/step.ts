import { AgentError, messageOf } from "../../core/error.ts";
import { after, type Cancel, noop, onAbort, sleep } from "../../core/util/abort.ts";
import { toJson } from "../../core/util/json.ts";
import { storedError } from "../errors.ts";
import type { OutcomeEntry } from "../log/entries.ts";
import type { StepRecord } from "../log/state.ts";
import type { StepRequest } from "../replay/replay.ts";
import type { StepContext } from "../types.ts";
import { throughJson } from "../values.ts";
import type { RunContext } from "./context.ts";

const RETRY_DELAY_MS = 50;
const MAX_RETRY_DELAY_MS = 30_000;

type Try =
  | { readonly type: "returned"; readonly value: unknown }
  | { readonly type: "threw"; readonly error: unknown }
  | { readonly type: "timed-out" };

/** Takes a step to its stored outcome. If the run is stopped first, the step stays as the log has it. */
export async function runStep(run: RunContext, request: StepRequest): Promise<void> {
  const { name, options } = request;
  const { signal } = run.root;
  if (run.job.steps.get(name)?.phase === "running" && !options.idempotent) {
    return run.write(abandoned(name, "was cut off"));
  }
  while (!signal.aborted) {
    await run.write({ type: "start", step: name });
    if (signal.aborted) return run.write({ type: "again", step: name, unstarted: true });
    const step = run.job.steps.get(name) as StepRecord;
    const tried = await tryOnce(run, request, step);
    if (tried.type === "returned") return run.write(outcomeWith(name, tried.value));
    // The error is probably the signal's, and says nothing of what the work had done by then.
    if (signal.aborted) return;
    const hasTries = step.throws < (options.retries ?? 0);
    if (tried.type === "timed-out" && !(hasTries && options.idempotent)) {
      return run.write(abandoned(name, `ran past ${options.timeoutMs} ms`));
    }
    const error = tried.type === "threw" ? tried.error : undefined;
    if (!hasTries) return run.write({ type: "outcome", step: name, error: storedError(error) });
    const backoff = (options.retryDelayMs ?? RETRY_DELAY_MS) * 2 ** step.throws;
    await run.write({ type: "again", step: name });
    const asked = error instanceof AgentError ? error.retryAfterMs : undefined;
    const longest = Math.max(MAX_RETRY_DELAY_MS, options.retryDelayMs ?? 0);
    await sleep(Math.min(asked ?? backoff, longest), signal).catch(noop);
  }
}

/** Settles when the work does or when its time is up, whether or not it listens to its signal. */
async function tryOnce(run: RunContext, { name, work, options }: StepRequest, step: StepRecord): Promise<Try> {
  const { root } = run;
  const controller = new AbortController();
  let cancelTimeout: Cancel = noop;
  let isRunning = true;
  const unwatch = onAbort(root.signal, () => {
    cancelTimeout();
    controller.abort(root.signal.reason);
  });
  const ctx: StepContext = {
    // A signal is costly to make, and most steps never ask for theirs.
    get signal() {
      return controller.signal;
    },
    idempotencyKey: step.key,
    attempt: step.attempts,
    app: root.ctx.app,
    emit(data) {
      if (isRunning) run.emit({ type: "progress", name, data: toJson(data) });
    },
  };
  try {
    return await new Promise<Try>((resolve, reject) => {
      cancelTimeout = after(options.timeoutMs, () => {
        resolve({ type: "timed-out" });
        controller.abort(new DOMException(`The step ran past ${options.timeoutMs} ms.`, "TimeoutError"));
      });
      Promise.resolve(work(ctx)).then((value) => resolve({ type: "returned", value }), reject);
    });
  } catch (error) {
    return { type: "threw", error };
  } finally {
    isRunning = false;
    cancelTimeout();
    unwatch();
  }
}

export function outcomeWith(step: string, value: unknown): OutcomeEntry {
  try {
    return { type: "outcome", step, value: throughJson(value) };
  } catch (cause) {
    const message = `The step ${JSON.stringify(step)} ran, but JSON cannot hold its value: ${messageOf(cause)}`;
    return { type: "outcome", step, error: storedError(new AgentError("output", message)), abandoned: true };
  }
}

export function abandoned(step: string, how: string): OutcomeEntry {
  const name = JSON.stringify(step);
  const message =
    `The step ${name} ${how}, and may have taken effect. ` +
    `Check that, and if it is to run again, call retry({ abandoned: [${name}] }).`;
  return { type: "outcome", step, error: storedError(new AgentError("abandoned", message)), abandoned: true };
}
