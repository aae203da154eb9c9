import { childrenOf } from "../messages/results.ts";
import { type RunningCall, runChild } from "../run/child.ts";
import { emit, type Run } from "../run/run.ts";
import { Scope } from "../run/scope.ts";
import type { Agent } from "../types/agent.ts";
import type { ToolContext } from "../types/context.ts";
import type { Event, RunResult } from "../types/events.ts";
import type { AssistantMessage, Input, Json } from "../types/messages.ts";
import type { CallScope, ChildOptions, ModelCall, ModelCallOptions } from "../types/scope.ts";
import { toJson } from "../util/json.ts";
import { answersInside, toAnswer } from "./answers.ts";
import type { Job } from "./job.ts";

/** A call with its tool's context. */
export interface OpenCall extends RunningCall {
  /** Emits `tool-start`, unless the tool's first progress has done so. */
  readonly announceStart: () => void;
}

export function openCall(run: Run, job: Job, toolPath: string): OpenCall {
  const callId = job.call.id;
  let announced = false;

  function announceStart(): void {
    if (announced) return;
    announced = true;
    emit(run, { type: "tool-start", callId });
  }

  function emitProgress(event: Event): void {
    if (job.state.name !== "running") return;
    announceStart();
    emit(run, event);
  }

  job.controller = new AbortController();
  const ctx: ToolContext = Object.freeze({
    ...run.ctx,
    signal: job.controller.signal,
    callId,
    messages: job.messages,
    emit: (data: unknown) => emitProgress({ type: "tool-progress", callId, data: toJson(data) }),
    idempotencyKey: job.id,
    scope: new ToolScope(run, () => call),
  });
  const emitChildEvent = (event: Event): void =>
    emitProgress({ type: "tool-progress", callId, data: event as Json, child: true });
  const call: OpenCall = { run, job, ctx, toolPath, announceStart, emitChildEvent };
  return call;
}

class ToolScope extends Scope implements CallScope {
  readonly #call: () => RunningCall;

  constructor(run: Run, call: () => RunningCall) {
    super(run);
    this.#call = call;
  }

  get resumed(): CallScope["resumed"] {
    const { job } = this.#call();
    if (job.decision.type !== "resumed") return undefined;
    const { toolState, pending = [], ownPending = 0 } = job.pause ?? {};
    // The first child's ids have the same prefix, and an approval of its call says nothing about the tool's own.
    const prefix = `${job.call.id}/`;
    const own = new Set(pending.slice(0, ownPending).map(({ call }) => call.id));
    const answers = answersInside(job, prefix).filter(({ callId }) => own.has(prefix + callId));
    return { state: toolState, answers: answers.map(toAnswer) };
  }

  get earlierChildren(): CallScope["earlierChildren"] {
    const { pause } = this.#call().job;
    return pause ? childrenOf(pause) : [];
  }

  runChild<App, Output>(
    agent: Pick<Agent<App, Output>, "run" | "resume">,
    input: Input,
    options?: ChildOptions,
  ): Promise<RunResult<Output>> {
    return runChild(this.#call(), agent as unknown as Agent, input, options) as Promise<RunResult<Output>>;
  }

  override callModel(request: ModelCall, options?: ModelCallOptions): Promise<AssistantMessage> {
    return super.callModel({ signal: this.#call().ctx.signal, ...request }, options);
  }
}
