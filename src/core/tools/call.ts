import { messageOf, toAgentError } from "../error.ts";
import { textPart, toMessage } from "../messages/read.ts";
import { chain } from "../run/middleware.ts";
import { failRun, type Run } from "../run/run.ts";
import type { TurnOptions } from "../run/turn.ts";
import type { Json, Pending, ToolCall, ToolMessage } from "../types/messages.ts";
import type { SomeTool } from "../types/tools.ts";
import { after } from "../util/abort.ts";
import { anObject, assertValid } from "../util/check.ts";
import { frozenJson } from "../util/json.ts";
import { type OpenCall, openCall } from "./context.ts";
import { readToolInput, repairInput } from "./input.ts";
import { answeredResult, cutOffResult, type Job, resultFor } from "./job.ts";
import { isPauseRequest, pausedResult } from "./pause.ts";
import { type Returned, readReturned, truncate } from "./returned.ts";

const RUNS_IN_BACKGROUND =
  "[background: this tool call goes on by itself. Its outcome will follow in a notice; do not repeat it]";
const WAITS_IN_BACKGROUND =
  "[background: this tool call waits for approval, and has not run. Its outcome will follow in a notice; do not repeat it]";
const CHANGED = "[denied: this tool has changed since the call was made, so the answer was not used";

/** Takes a call through middleware, validation, approval and its tool. Every failure becomes its result. */
export async function runCall(run: Run, options: TurnOptions, job: Job): Promise<ToolMessage> {
  const failed = (error: unknown): ToolMessage =>
    run.signal.aborted
      ? cutOffResult(job, options)
      : resultFor(job, "error", truncate([textPart(`[error: ${messageOf(error)}]`)], options.maxResultChars));

  // Both are final, and no middleware sees them.
  if (job.decision.type === "denied" || !mayRunAgain(job, options.tools[job.call.name])) {
    return cutOffResult(job, options);
  }
  let lastResult: ToolMessage | undefined;
  let underWay: Promise<ToolMessage> | undefined;
  // A second next() joins one that is under way, so that a call never runs beside itself.
  const next = async (call: ToolCall): Promise<ToolMessage> => {
    underWay ??= passGates(run, options, job, call).catch(failed);
    lastResult = await underWay;
    underWay = undefined;
    return lastResult;
  };
  try {
    const { id, name } = job.call;
    const repairing = repairedInputOf(job, options.tools[name]);
    if (repairing) job.repairedInput = await repairing;
    const input = job.editedInput === undefined ? (job.repairedInput ?? job.call.input) : job.editedInput;
    const call = Object.freeze({ id, name, input });
    const given = await chain(options.middleware, "tool", run.ctx, next)(call);
    const subject = "A tool middleware's result";
    assertValid(subject, given, anObject);
    if (given === lastResult) return given;
    // A rewrite keeps what it does not name, so that it neither hides a failure nor loses a pause.
    const kept = { id: job.id, role: "tool", callId: id, name, status: given.status ?? lastResult?.status };
    return toMessage({ ...lastResult, ...given, ...kept }, subject) as ToolMessage;
  } catch (error) {
    return failed(error);
  } finally {
    // The middleware did not wait for the tool, and nothing could stop it later.
    if (underWay) job.controller?.abort();
  }
}

/** A model's slip is undone before any middleware sees the call, so that a guard checks the input that will run. */
function repairedInputOf(job: Job, tool: SomeTool | undefined): Promise<Json | undefined> | undefined {
  if (!tool || job.editedInput !== undefined) return undefined;
  // Only `runTools` has no conversation, and its callers may pass the model's text unparsed.
  return repairInput(tool.input, job.call.input, job.messages.length === 0);
}

/** A call that was cut off runs again only on an idempotent tool, of the same kind as the one that had started. */
function mayRunAgain({ pause }: Job, tool: SomeTool | undefined): boolean {
  if (!pause?.started) return true;
  return Boolean(tool?.idempotent) && (pause.started === "resumable") === Boolean(tool?.resumable);
}

/** The gates, in order: the tool exists, is the one that was answered for, has valid input, and is approved. */
async function passGates(run: Run, options: TurnOptions, job: Job, call: ToolCall): Promise<ToolMessage> {
  const supplied = answeredResult(job, options);
  if (supplied) return supplied;

  const tool = options.tools[call.name];
  const toolPath = (options.agentPath ?? "") + call.name;
  const target = tool?.resumable ? `${toolPath}/` : toolPath;
  const isOtherTool = (job.pause?.target ?? target) !== target;
  if (job.decision.type === "resumed" && (isOtherTool || !tool?.resumable)) {
    return resultFor(job, "denied", `${CHANGED}; its earlier steps may have taken effect]`);
  }
  if (!tool) {
    throw new Error(
      `there is no tool "${call.name}". The tools are: ${Object.keys(options.tools).join(", ") || "none"}`,
    );
  }
  if (isOtherTool) return resultFor(job, "denied", `${CHANGED}, and nothing ran]`);

  const input = await readToolInput(tool.input, call.input);
  const asked = { id: job.call.id, name: call.name, input: input.json };
  const open = openCall(run, job, toolPath);
  const mayNeed = (tool.needsApproval || options.needsApproval) && !isApproved(open);
  const needed = mayNeed && (await needsApproval(open, tool, options, asked, input.value));
  const awaited = needed ? "approval" : tool.execute ? undefined : "result";
  const pending = awaited ? [pendingCall(awaited, asked, tool, options)] : [];
  if (goesToBackground(run, job, tool, input.value)) {
    run.setup.journal?.sendToBackground?.(job.id, { pending, target });
    return resultFor(job, "ok", needed ? WAITS_IN_BACKGROUND : RUNS_IN_BACKGROUND, { background: true });
  }
  if (awaited) return resultFor(job, "pending", undefined, { state: frozenJson({ pending, target }) });

  if (run.journal && !run.signal.aborted) {
    const stored = run.journal.startTool(job.id, tool.resumable ? "resumable" : true);
    await stored.catch((error) => failRun(run, toAgentError(error, "store", "Starting a tool")));
  }
  // A middleware may have answered without waiting for `next`, and what is settled must not start.
  if (run.signal.aborted || job.state.name === "settled") return cutOffResult(job, options);
  try {
    const running = execute(open, tool, input.value, options, target);
    // Only now, so that a listener which stops the run on this event stops a tool that has really begun.
    open.announceStart();
    const { status, content, extra } = await running;
    return resultFor(job, status, content, extra);
  } finally {
    job.cancelTimeout?.();
  }
}

async function needsApproval(
  open: OpenCall,
  tool: SomeTool,
  options: TurnOptions,
  call: ToolCall,
  input: unknown,
): Promise<boolean> {
  const own =
    typeof tool.needsApproval === "function" ? await tool.needsApproval(input as never, open.ctx) : tool.needsApproval;
  return Boolean(own || (options.needsApproval && (await options.needsApproval(call, open.run.ctx))));
}

function pendingCall(type: Pending["type"], call: ToolCall, tool: SomeTool, options: TurnOptions): Pending {
  const ms = type === "approval" ? (tool.approvalTimeoutMs ?? Infinity) : Infinity;
  return { type, call, agent: options.agentPath, expiresAt: ms < Infinity ? Math.ceil(Date.now() + ms) : undefined };
}

/** Only a session's own run has a conversation that an outcome could enter later. A call that has begun stays. */
function goesToBackground(run: Run, job: Job, { background }: SomeTool, input: unknown): boolean {
  if (!background || !run.setup.journal?.sendToBackground || job.decision.type !== "none" || job.pause?.started)
    return false;
  return background === true || (background as (input: unknown) => boolean)(input);
}

/** By an answer, by a standing approval, or because the call only goes on from work that it has begun. */
function isApproved({ run, job, toolPath }: OpenCall): boolean {
  if (job.decision.type === "approved" || job.decision.type === "resumed") return true;
  if (job.pause?.started === "resumable") return true;
  return run.journal?.isAllowed((run.setup.parent?.path ?? "") + toolPath) ?? false;
}

/** Settles when the tool does or when its time is up, whether or not it listens to its signal. */
function execute(
  open: OpenCall,
  tool: SomeTool,
  input: unknown,
  options: TurnOptions,
  target: string,
): Promise<Returned> {
  const { job, ctx } = open;
  const ms = tool.timeoutMs ?? options.toolTimeoutMs;
  job.state = { name: "running", startedAt: performance.now() };
  // A middleware that calls next() again starts the tool afresh, with new children.
  job.children.length = 0;

  async function read(value: unknown): Promise<Returned> {
    try {
      if (isPauseRequest(value)) {
        if (!tool.resumable) throw new Error("it paused, which needs resumable: true on the tool");
        return pausedResult(open, value, target);
      }
      const reads: Promise<unknown>[] = [];
      const returned = readReturned(value, options.maxResultChars, reads);
      if (reads.length > 0) await Promise.all(reads);
      return returned;
    } catch (error) {
      throw new Error(`the tool ran, but its result is unreadable: ${messageOf(error)}`);
    }
  }

  return new Promise<Returned>((resolve, reject) => {
    job.cancelTimeout = after(ms, () => {
      const note = `[timeout: this tool call ran past ${ms} ms and may have taken effect; check before repeating it]`;
      resolve({ status: "timeout", content: [textPart(note)] });
      job.controller?.abort(new DOMException(`The tool ran past ${ms} ms.`, "TimeoutError"));
    });
    Promise.resolve(tool.execute?.(input as never, ctx))
      .then(read)
      .then(resolve, reject);
  });
}
