import { messageOf, toAgentError } from "../error.ts";
import { textPart, toMessage } from "../messages/read.ts";
import { type Pause, toolMessage } from "../messages/results.ts";
import { chain } from "../run/middleware.ts";
import type { Options } from "../run/options.ts";
import { link, type Run } from "../run/run.ts";
import type { ToolContext } from "../types/context.ts";
import type { Answer, Json, Message, Pending, ToolCall, ToolMessage, ToolStatus } from "../types/messages.ts";
import type { SomeTool } from "../types/tools.ts";
import { after, type Cancel } from "../util/abort.ts";
import { anObject, assertValid, isString } from "../util/check.ts";
import { frozenJson, MAX_INPUT_DEPTH, parseJson, toJson } from "../util/json.ts";
import { cap, type Result, readReturned, toResult } from "./returned.ts";
import { explain } from "./schema.ts";

/** One call on its way through the pool. */
export interface Job {
  /** The id of its result. */
  readonly id: string;
  readonly call: ToolCall;
  readonly messages: readonly Message[];
  /** Where it had paused, if it had, and the answers that it has now. */
  readonly pause?: Pause;
  readonly answers?: readonly Answer[];
  /** The input that an approval gave it before that pause. */
  readonly edited?: Json;
  controller?: AbortController;
  startedAt?: number;
  cancelTimeout?: Cancel;
  result?: ToolMessage;
}

/** An answer to this call itself, as opposed to one for a call inside it. */
function ownAnswer(job: Job): Partial<{ approved: boolean; input: Json; reason: string; result: Json }> | undefined {
  return job.pause?.saved === undefined ? (job.answers?.[0] as object | undefined) : undefined;
}

const isDenied = (job: Job): boolean => ownAnswer(job)?.approved === false;

function editedInput(job: Job): Json | undefined {
  const answer = ownAnswer(job);
  return answer?.approved && answer.input !== undefined ? answer.input : job.edited;
}

export function resultFor(
  job: Job,
  status: ToolStatus,
  content?: string | ToolMessage["content"],
  extra?: Partial<ToolMessage>,
): ToolMessage {
  const fields: { durationMs?: number; input?: Json } = {};
  const input = editedInput(job);
  if (job.startedAt !== undefined) fields.durationMs = Math.round(performance.now() - job.startedAt);
  if (input !== undefined) fields.input = input;
  return toolMessage(job.id, job.call, status, content, Object.assign(fields, extra));
}

/** The result that a denial, or the caller's own result, gives a call. */
function answered(job: Job, { maxResultChars }: Options): ToolMessage | undefined {
  const answer = ownAnswer(job);
  if (isDenied(job)) {
    return resultFor(job, "denied", answer?.reason && `[denied: this tool call was not approved. ${answer.reason}]`);
  }
  if (!answer || !("result" in answer)) return undefined;
  const { status, content, extra } = toResult(answer.result, maxResultChars);
  return resultFor(job, status, content, extra);
}

/** The result of a call that a stop got to first. An answer needs nothing to run, so it still holds. */
export function cutOff(job: Job, options: Options): ToolMessage {
  const began = job.startedAt !== undefined || job.pause?.started || job.pause?.saved !== undefined;
  return answered(job, options) ?? resultFor(job, began ? "abandoned" : "interrupted");
}

/** Takes a call through middleware, validation, approval and its tool. Every failure becomes its result. */
export async function runCall(run: Run, options: Options, job: Job): Promise<ToolMessage> {
  const failed = (error: unknown): ToolMessage =>
    run.ctx.signal.aborted
      ? cutOff(job, options)
      : resultFor(job, "error", cap([textPart(`[error: ${messageOf(error)}]`)], options.maxResultChars));

  if (job.pause?.started && !options.tools[job.call.name]?.idempotent) return cutOff(job, options);
  // A denial is final, and no middleware sees it.
  if (isDenied(job)) return cutOff(job, options);
  let own: ToolMessage | undefined;
  let busy: Promise<ToolMessage> | undefined;
  // A second next() joins one that is under way, so that a call never runs beside itself.
  const inner = async (call: ToolCall): Promise<ToolMessage> => {
    busy ??= admit(run, options, job, call).catch(failed);
    own = await busy;
    busy = undefined;
    return own;
  };
  try {
    const { id, name } = job.call;
    const edited = editedInput(job);
    const call = Object.freeze({ id, name, input: edited === undefined ? job.call.input : edited });
    const given = await chain(options.middleware, "tool", run.ctx, inner)(call);
    const subject = "A tool middleware's result";
    assertValid(subject, given, anObject);
    if (given === own) return given;
    // A rewrite keeps what it does not name, so that it neither hides a failure nor loses a pause.
    const identity = { id: job.id, role: "tool", callId: id, name };
    return toMessage({ ...own, ...given, status: given.status ?? own?.status, ...identity }, subject) as ToolMessage;
  } catch (error) {
    return failed(error);
  } finally {
    // The middleware did not wait for the tool, and nothing could stop it later.
    if (busy) job.controller?.abort();
  }
}

/** The gates, in order: the tool exists, its input is valid, it is approved, and there is something to run. */
async function admit(run: Run, options: Options, job: Job, call: ToolCall): Promise<ToolMessage> {
  const finish = ({ status, content, extra }: Result): ToolMessage => resultFor(job, status, content, extra);
  const supplied = answered(job, options);
  if (supplied) return supplied;

  const tool = options.tools[call.name];
  if (!tool) throw `there is no tool "${call.name}". The tools are: ${Object.keys(options.tools).join(", ") || "none"}`;
  const raw = isString(call.input) ? parseJson(call.input.trim() || "{}") : call.input;
  if (raw === undefined) throw "the input is not valid JSON, so the tool did not run";
  const validation = await tool.input["~standard"].validate(toJson(raw, MAX_INPUT_DEPTH));
  if (validation.issues) throw `the input is invalid, so the tool did not run. ${explain(validation.issues)}`;
  const input = validation.value as never;

  const asked = { id: job.call.id, name: call.name, input: raw };
  const wait = (type: Pending["type"]): ToolMessage =>
    resultFor(job, "pending", undefined, { state: frozenJson({ pending: [{ type, call: asked }] }) });
  const { ctx, announceStart } = contextFor(run, job);
  if (!job.answers?.length && !run.seams.allowed?.(call.name)) {
    const own = typeof tool.needsApproval === "function" ? await tool.needsApproval(input, ctx) : tool.needsApproval;
    if (own || (options.needsApproval && (await options.needsApproval(asked, run.ctx)))) return wait("approval");
  }
  if (!tool.execute) return wait("result");

  try {
    if (run.seams.starting && !run.ctx.signal.aborted) await run.seams.starting(job.id);
  } catch (error) {
    run.stop(toAgentError(error, "hook", "Starting a tool"));
  }
  // A middleware may have answered without waiting for `next`, and what is settled must not start.
  if (run.ctx.signal.aborted || job.result) return cutOff(job, options);
  try {
    const running = execute(job, tool, input, ctx, options);
    // Only now, so that a listener which stops the run on this event stops a tool that has really begun.
    announceStart();
    return finish(await running);
  } finally {
    job.cancelTimeout?.();
  }
}

function contextFor(run: Run, job: Job): { ctx: ToolContext; announceStart: () => void } {
  const callId = job.call.id;
  let announced = false;
  const announceStart = (): void => {
    if (announced) return;
    announced = true;
    run.emit({ type: "tool-start", callId });
  };
  const emit = (data: unknown): void => {
    if (job.result || job.startedAt === undefined) return;
    announceStart();
    run.emit({ type: "tool-progress", callId, data: toJson(data) });
  };
  job.controller = new AbortController();
  const { signal } = job.controller;
  const ctx = {
    ...run.ctx,
    signal,
    callId,
    messages: job.messages,
    emit,
    idempotencyKey: job.id,
    [link]: { run, job },
  };
  return { ctx: Object.freeze(ctx), announceStart };
}

/** Settles when the tool does or when its time is up, whether or not it listens to its signal. */
function execute(job: Job, tool: SomeTool, input: never, ctx: ToolContext, options: Options): Promise<Result> {
  const ms = tool.timeoutMs ?? options.toolTimeoutMs;
  job.startedAt = performance.now();
  return new Promise<Result>((resolve, reject) => {
    job.cancelTimeout = after(ms, () => {
      const note = `[timeout: this tool call ran past ${ms} ms and may have taken effect; check before repeating it]`;
      resolve({ status: "timeout", content: [textPart(note)] });
      job.controller?.abort(new DOMException(`The tool ran past ${ms} ms.`, "TimeoutError"));
    });
    const unreadable = (error: unknown): void =>
      reject(`the tool ran, but its result is unreadable: ${messageOf(error)}`);
    const read = (value: unknown): unknown => readReturned(value, options.maxResultChars).then(resolve, unreadable);
    Promise.resolve(tool.execute?.(input, ctx)).then(read, reject);
  });
}
