import { Task } from "@a2a-js/sdk";
import { AgentError, agent, type Failure, type Message, type Middleware, type Pending } from "../../core/index.ts";
import type { RunSummary } from "../../session/index.ts";
import type { Gateway } from "./gateway.ts";
import { artifactsOf, idsOf, noSuchTask, type Outcome, partsOf, statusOf, type TaskRef, taskIdOf } from "./task.ts";

/** A task as the conversation's log tells it. */
export interface StoredTask {
  readonly ref: TaskRef;
  readonly outcome: Outcome;
  readonly output: unknown;
  readonly messages: readonly Message[];
}

/** What the route `/messages` gives. */
interface Snapshot {
  readonly messages: readonly Message[];
  readonly pending: readonly Pending[];
  readonly lastRun?: { readonly id: string; readonly error?: Failure };
}

/** A session needs an agent. This one has no tools and asks no model, so nothing can run through it. */
function inertAgent(middleware: readonly Middleware[] = []) {
  return agent({ model: { id: "none", generate: () => Promise.reject(new Error("It has no model.")) }, middleware });
}

function readRuns(gateway: Gateway, contextId: string): Promise<readonly RunSummary[]> {
  return gateway.inSession(contextId, inertAgent(), (chat) => chat.runs());
}

export async function readOutput(gateway: Gateway, { contextId, inputId }: TaskRef): Promise<unknown> {
  return (await readRuns(gateway, contextId)).findLast((run) => run.inputId === inputId)?.output;
}

/** A context's tasks, oldest first. It needs `read`. */
export async function readTasks(gateway: Gateway, contextId: string): Promise<StoredTask[]> {
  await gateway.allow(contextId, "read");
  // The runs come first, so that a task which they call finished has all its messages.
  const runs = await readRuns(gateway, contextId);
  const snapshot = (await (await gateway.call(contextId, "/messages?features")).json()) as Snapshot;
  const latestRuns = new Map(runs.map((run) => [run.inputId, run]));
  const starts = snapshot.messages.flatMap(({ id }, at) => (latestRuns.has(id) ? [{ id, at }] : []));
  return starts.map(({ id, at }, index) => {
    const run = latestRuns.get(id) as RunSummary;
    const next = starts[index + 1];
    return {
      ref: { contextId, inputId: id },
      outcome: outcomeOf(run, snapshot, !next),
      output: run.output,
      messages: snapshot.messages.slice(at, next?.at),
    };
  });
}

export async function readTask(gateway: Gateway, ref: TaskRef): Promise<StoredTask> {
  const task = (await readTasks(gateway, ref.contextId)).find((each) => each.ref.inputId === ref.inputId);
  if (!task) throw noSuchTask();
  return task;
}

function outcomeOf({ id, status, limit, error }: RunSummary, { pending, lastRun }: Snapshot, isLast: boolean): Outcome {
  if (status === "paused") {
    // A later message has denied what it waited for.
    if (!isLast) return { status: "aborted" };
    // With nothing pending, an answer has come between the two reads.
    return pending.length > 0 ? { status, pending } : { status: "running" };
  }
  // The stored error's own words are private.
  const shown = (lastRun?.id === id && lastRun.error) || (error && { code: error.code, message: "The task failed." });
  return { status, limit, error: shown };
}

export function answerOf({ messages, output }: StoredTask): object[] {
  const reply = messages.findLast(({ role }) => role === "assistant");
  return artifactsOf(reply, output);
}

export function toTask(task: StoredTask, historyLength = Infinity): Task {
  const { ref, outcome, messages } = task;
  const history = messages.flatMap((message) => {
    const role = { user: "ROLE_USER", assistant: "ROLE_AGENT" }[message.role as string];
    const parts = partsOf(message);
    return role && parts.length > 0 ? [{ ...idsOf(ref), messageId: message.id, role, parts }] : [];
  });
  return Task.fromJSON({
    id: taskIdOf(ref),
    contextId: ref.contextId,
    status: statusOf(ref, outcome),
    artifacts: answerOf(task),
    history: historyLength > 0 ? history.slice(-historyLength) : [],
  });
}

/** Denies all that a task waits for, in a run that is stopped before anything else can happen. */
export function closePause(gateway: Gateway, { ref, outcome }: StoredTask): Promise<unknown> {
  const stop = new AbortController();
  const stopAtOnce: Middleware = {
    prepareTurn(turn) {
      stop.abort();
      return turn;
    },
  };
  const reason = "The task was canceled.";
  const denials = (outcome.pending ?? []).map(({ call }) => ({ callId: call.id, approved: false, reason }));
  return gateway.inSession(ref.contextId, inertAgent([stopAtOnce]), (chat) =>
    chat.resume(denials, { signal: stop.signal }).catch((error) => {
      // Somebody answered first.
      if (!(error instanceof AgentError && error.code === "conflict")) throw error;
    }),
  );
}
