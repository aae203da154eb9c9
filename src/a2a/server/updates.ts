import { RequestMalformedError } from "@a2a-js/sdk/errors";
import type { Event, Message } from "../../core/index.ts";
import type { Gateway } from "./gateway.ts";
import { answerOf, readOutput, type StoredTask } from "./stored.ts";
import { ANSWER_ID, artifactsOf, idsOf, statusOf, type TaskRef, taskIdOf } from "./task.ts";

/** A run that has been accepted, and the task that it works on. */
export interface LiveTask {
  readonly ref: TaskRef;
  readonly events: AsyncIterable<Event>;
}

/** Waits until the run is stored. A new task has its id only then, from the user's message. */
export async function whenAccepted(
  events: AsyncGenerator<Event, void>,
  contextId: string,
  knownInputId?: string,
): Promise<LiveTask> {
  for (let next = await events.next(); !next.done; next = await events.next()) {
    const event = next.value;
    if (event.type === "end" && (event.error || !knownInputId)) {
      const message = event.error?.message ?? "The run ended before the message was stored.";
      throw event.error?.code === "bad-request" ? new RequestMalformedError(message) : new Error(message);
    }
    const isInput = event.type === "message" && event.message.role === "user";
    const inputId = knownInputId ?? (isInput ? event.message.id : undefined);
    if (inputId) return { ref: { contextId, inputId }, events: prepend(event, events) };
  }
  throw new Error("The stream ended before the run began.");
}

async function* prepend<T>(first: T, rest: AsyncIterable<T>): AsyncGenerator<T, void> {
  yield first;
  yield* rest;
}

export function workingTask(ref: TaskRef): object {
  return { id: taskIdOf(ref), contextId: ref.contextId, status: statusOf(ref, { status: "running" }) };
}

/**
 * Retells a run's events as A2A updates, in JSON, and returns the task as the run left it. The answer is one artifact,
 * which each new step or retry begins anew.
 */
export async function* updatesOf(gateway: Gateway, { ref, events }: LiveTask): AsyncGenerator<object, object> {
  const chunk = (parts: object[], append: boolean, lastChunk = false): object => ({
    artifactUpdate: { ...idsOf(ref), artifact: { artifactId: ANSWER_ID, parts }, append, lastChunk },
  });
  let shown = "";
  let append = false;
  let reply: Message | undefined;
  for await (const event of events) {
    if (event.type === "step" || event.type === "retry") append = false;
    else if (event.type === "message" && event.message.role === "assistant") reply = event.message;
    else if (event.type === "text") {
      yield chunk([{ text: event.text }], append);
      shown = (append ? shown : "") + event.text;
      append = true;
    } else if (event.type === "end") {
      const artifacts = artifactsOf(reply, event.status === "completed" ? await readOutput(gateway, ref) : undefined);
      const parts = artifacts[0]?.parts;
      const isShown = JSON.stringify(parts) === JSON.stringify([{ text: shown }]);
      // An empty chunk closes the text that is there, or else withdraws it.
      if (parts || shown) yield chunk(parts && !isShown ? parts : [{ text: "" }], isShown, true);
      const status = statusOf(ref, event);
      yield { statusUpdate: { ...idsOf(ref), status } };
      return { ...workingTask(ref), status, artifacts };
    }
  }
  throw new Error("The stream ended before the task did. Ask for the task again.");
}

/** The updates that end the stream of a task which has already settled. */
export function lastUpdates(task: StoredTask): object[] {
  const ids = idsOf(task.ref);
  return [
    ...answerOf(task).map((artifact) => ({ artifactUpdate: { ...ids, artifact, lastChunk: true } })),
    { statusUpdate: { ...ids, status: statusOf(task.ref, task.outcome) } },
  ];
}
