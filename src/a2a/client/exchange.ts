import { SendMessageRequest, TaskState } from "@a2a-js/sdk";
import { A2A_ERROR_CODE, A2AError, toJsonRpcError } from "@a2a-js/sdk/errors";
import type { ToolContext } from "../../core/index.ts";
import { unlessAborted } from "../../extension/index.ts";
import { Connection, type Peer, type Remote } from "./connection.ts";
import { hideSecrets } from "./secrets.ts";
import { TaskView, type WirePart } from "./task-view.ts";

const FIRST_POLL_MS = 100;
const LONGEST_POLL_MS = 5000;
const CANCEL_TIMEOUT_MS = 5000;
const MAX_REASON_CHARS = 500;

export type TaskIds = Readonly<{ contextId?: string; taskId?: string }>;

export type Outgoing = TaskIds & { readonly parts: readonly WirePart[] };

/** How an exchange ended. It is JSON, with no token in it. */
export type Outcome = Readonly<
  | ({ type: "answered" | "asked"; parts: readonly WirePart[] } & TaskIds)
  | { type: "failed"; summary: string; reason: string; mayHaveActed: boolean }
>;

const endings: Partial<Record<TaskState, string>> = {
  [TaskState.TASK_STATE_FAILED]: "failed",
  [TaskState.TASK_STATE_CANCELED]: "canceled the task",
  [TaskState.TASK_STATE_REJECTED]: "rejected the task",
  [TaskState.TASK_STATE_AUTH_REQUIRED]: "needs a sign-in",
};

const REFUSALS = [
  "PARSE_ERROR",
  "INVALID_REQUEST",
  "METHOD_NOT_FOUND",
  "INVALID_PARAMS",
  "TASK_NOT_FOUND",
  "UNSUPPORTED_OPERATION",
  "CONTENT_TYPE_NOT_SUPPORTED",
  "VERSION_NOT_SUPPORTED",
] as const;

/** Sends one message, once, and follows its task until that ends or asks for input. */
export async function exchange<App>(remote: Remote<App>, message: Outgoing, ctx: ToolContext<App>): Promise<Outcome> {
  const connection = await Connection.open(remote, ctx);
  const view = new TaskView();
  const report = (parts: readonly WirePart[]): void => {
    const text = textIn(parts);
    if (text) ctx.emit(hideSecrets({ text }, connection.secrets));
  };
  let peer: Peer | undefined;
  try {
    const found = await connection.discover(ctx.signal);
    peer = found;
    await unlessAborted(ctx.signal, () => follow(found, message, view, report, ctx.signal));
    return hideSecrets(outcomeOf(view), connection.secrets);
  } catch (error) {
    const taskId = view.taskId || message.taskId;
    if (ctx.signal.aborted && peer && taskId) await cancelTask(peer, taskId);
    return failureOf(error, connection, view);
  }
}

/** Cancels a task that waits for input. */
export async function withdraw<App>(remote: Remote<App>, taskId: string, ctx: ToolContext<App>): Promise<void> {
  const connection = await Connection.open(remote, ctx);
  const peer = await connection.discover(ctx.signal).catch(() => undefined);
  if (peer) await cancelTask(peer, taskId);
}

/** A courtesy: whether it works changes nothing about the call's result. */
async function cancelTask({ client }: Peer, id: string): Promise<void> {
  const signal = AbortSignal.timeout(CANCEL_TIMEOUT_MS);
  await client.cancelTask({ id, tenant: "", metadata: undefined }, { signal }).catch(() => {});
}

async function follow(
  { client, streams }: Peer,
  message: Outgoing,
  view: TaskView,
  report: (parts: readonly WirePart[]) => void,
  signal: AbortSignal,
): Promise<void> {
  const request = SendMessageRequest.fromJSON({
    message: { ...message, messageId: crypto.randomUUID(), role: "ROLE_USER" },
  });
  let isFirst = true;
  for await (const event of client.sendMessageStream(request, { signal })) {
    const parts = view.take(event);
    // The stream that answers a question may open with the task as it was, still waiting.
    const isStale = streams && isFirst && message.taskId && event.payload?.$case === "task";
    if (isStale && view.state === TaskState.TASK_STATE_INPUT_REQUIRED) view.state = TaskState.TASK_STATE_WORKING;
    else report(parts);
    if (view.isSettled) return;
    isFirst = false;
  }
  if (streams || !view.taskId) throw new Error("the stream ended before the task did");
  // An agent that does not stream may answer before its task has ended.
  for (let ms = FIRST_POLL_MS; !view.isSettled; ms = Math.min(2 * ms, LONGEST_POLL_MS)) {
    await sleep(ms, signal);
    view.take({ payload: { $case: "task", value: await client.getTask({ id: view.taskId, tenant: "" }, { signal }) } });
  }
}

function sleep(ms: number, signal: AbortSignal): Promise<void> {
  let timer: ReturnType<typeof setTimeout> | undefined;
  const elapsed = () =>
    new Promise<void>((resolve) => {
      timer = setTimeout(resolve, ms);
    });
  return unlessAborted(signal, elapsed).finally(() => clearTimeout(timer));
}

export function textIn(parts: readonly WirePart[]): string {
  return parts.flatMap(({ text }) => text || []).join("\n");
}

function outcomeOf(view: TaskView): Outcome {
  const { state, contextId, taskId } = view;
  if (state === TaskState.TASK_STATE_COMPLETED) return { type: "answered", parts: view.answer, contextId };
  if (state === TaskState.TASK_STATE_INPUT_REQUIRED) return { type: "asked", parts: view.answer, contextId, taskId };
  const summary = `the remote agent ${endings[state] ?? "ended in an unknown state"}`;
  return { type: "failed", summary, reason: textIn(view.said), mayHaveActed: false };
}

function failureOf(error: unknown, { delivery, secrets }: Connection, { taskId }: TaskView): Outcome {
  const words = hideSecrets(error instanceof Error ? error.message : "an unknown error", secrets);
  const reason = words.slice(0, MAX_REASON_CHARS).toWellFormed();
  const failed = (summary: string, mayHaveActed = false): Outcome => ({
    type: "failed",
    summary,
    reason,
    mayHaveActed,
  });
  if (delivery === "unsent") return failed("the remote agent could not be reached, and nothing was sent");
  if (!taskId && (delivery === "refused" || isRefusal(error))) return failed("the remote agent refused the message");
  const cause = taskId ? "contact with the remote agent was lost" : "the remote agent may have got the message";
  return failed(`${cause}, and its work may have taken effect. Do not simply send it again`, true);
}

/** An error of the protocol's that is about the request, and so says that no work was begun. */
function isRefusal(error: unknown): boolean {
  const known = [error, (error as Error | undefined)?.cause].find((each) => each instanceof A2AError);
  return known !== undefined && REFUSALS.some((name) => A2A_ERROR_CODE[name] === toJsonRpcError(known).code);
}
