import {
  type ListTasksRequest,
  type ListTasksResponse,
  type Message,
  Role,
  type SendMessageRequest,
  StreamResponse,
  Task,
} from "@a2a-js/sdk";
import {
  PushNotificationNotSupportedError,
  RequestMalformedError,
  TaskNotCancelableError,
  UnsupportedOperationError,
} from "@a2a-js/sdk/errors";
import type { A2ARequestHandler } from "@a2a-js/sdk/server";
import type { Gateway } from "./gateway.ts";
import { answersOf, inputOf } from "./input.ts";
import { closePause, readTask, readTasks, toTask } from "./stored.ts";
import { readTaskId } from "./task.ts";
import { type LiveTask, lastUpdates, updatesOf, whenAccepted, workingTask } from "./updates.ts";

const STOP_POLL_MS = 100;
const STOP_POLLS = 30;
const PAGE_SIZE = 50;

/** The protocol's methods, for one request. */
export function methodsFor(gateway: Gateway): A2ARequestHandler {
  const noPush = () => Promise.reject(new PushNotificationNotSupportedError());
  const noCard = () => Promise.reject(new UnsupportedOperationError("This agent has no extended card."));
  return {
    async sendMessage(request) {
      const live = await deliver(gateway, request);
      if (request.configuration?.returnImmediately) return Task.fromJSON(workingTask(live.ref));
      const updates = updatesOf(gateway, live);
      let next = await updates.next();
      while (!next.done) next = await updates.next();
      return Task.fromJSON(next.value);
    },
    async *sendMessageStream(request) {
      const live = await deliver(gateway, request);
      yield StreamResponse.fromJSON({ task: workingTask(live.ref) });
      for await (const update of updatesOf(gateway, live)) yield StreamResponse.fromJSON(update);
    },
    resubscribe: ({ id }) => subscribe(gateway, id),
    getTask: async ({ id, historyLength }) => toTask(await readTask(gateway, readTaskId(id)), historyLength),
    cancelTask: ({ id }) => cancel(gateway, id),
    listTasks: (request) => list(gateway, request),
    getAgentCard: noCard,
    getAuthenticatedExtendedAgentCard: noCard,
    createTaskPushNotificationConfig: noPush,
    getTaskPushNotificationConfig: noPush,
    listTaskPushNotificationConfigs: noPush,
    deleteTaskPushNotificationConfig: noPush,
  };
}

/** Starts the run that a message asks for: a new task's, or the one that goes on from its answers. */
async function deliver(gateway: Gateway, { message, configuration }: SendMessageRequest): Promise<LiveTask> {
  if (!message?.messageId.isWellFormed() || !message.messageId || message.role !== Role.ROLE_USER) {
    throw new RequestMalformedError('Send a "message" with a "messageId" and the role ROLE_USER.');
  }
  if (configuration?.taskPushNotificationConfig) throw new PushNotificationNotSupportedError();
  const headers = { "idempotency-key": encodeURIComponent(message.messageId) };
  if (message.taskId) return answer(gateway, message, headers);
  const contextId = message.contextId || (await gateway.newContextId());
  const events = await gateway.events(contextId, "/runs", { headers, body: { input: inputOf(message.parts) } });
  return whenAccepted(events, contextId);
}

async function answer(gateway: Gateway, message: Message, headers: Record<string, string>): Promise<LiveTask> {
  const ref = readTaskId(message.taskId);
  const { contextId, inputId } = ref;
  if (message.contextId && message.contextId !== contextId) {
    throw new RequestMalformedError('The task is not in the context that "contextId" names.');
  }
  const { pending } = (await readTask(gateway, ref)).outcome;
  if (!pending) {
    throw new UnsupportedOperationError('The task waits for no input. To begin another, send no "taskId".');
  }
  const events = await gateway.events(contextId, "/runs", {
    headers,
    body: { answers: answersOf(message.parts, pending) },
  });
  return whenAccepted(events, contextId, inputId);
}

async function* subscribe(gateway: Gateway, id: string): AsyncGenerator<StreamResponse, void> {
  const ref = readTaskId(id);
  const task = await readTask(gateway, ref);
  const { status } = task.outcome;
  if (status !== "running" && status !== "paused") throw new UnsupportedOperationError("The task has ended.");
  yield { payload: { $case: "task", value: toTask(task) } };
  if (status === "paused") return;

  const events = await gateway.events(ref.contextId, "/events");
  // The route follows the latest run, which is another task's if this one has ended meanwhile.
  const now = await readTask(gateway, ref);
  const updates = now.outcome.status === "running" ? updatesOf(gateway, { ref, events }) : lastUpdates(now);
  for await (const update of updates) yield StreamResponse.fromJSON(update);
}

async function cancel(gateway: Gateway, id: string): Promise<Task> {
  const ref = readTaskId(id);
  await gateway.allow(ref.contextId, "stop");
  let task = await readTask(gateway, ref);
  let isStopped = false;
  for (let polls = 0; polls < STOP_POLLS; polls++) {
    const { status } = task.outcome;
    if (status === "aborted") return toTask(task);
    if (status === "paused") {
      await gateway.allow(ref.contextId, "answer");
      await closePause(gateway, task);
    } else if (status !== "running") {
      throw new TaskNotCancelableError("The task has already ended.");
    } else if (isStopped) {
      await new Promise((resolve) => setTimeout(resolve, STOP_POLL_MS));
    } else {
      // Only once: a second stop could meet the task that waits behind this one.
      await (await gateway.call(ref.contextId, "/stop", { body: {} })).body?.cancel();
      isStopped = true;
    }
    task = await readTask(gateway, ref);
  }
  return toTask(task);
}

/** Only within a context, since that is what `authorize` decides on. */
async function list(gateway: Gateway, request: ListTasksRequest): Promise<ListTasksResponse> {
  const { contextId, status, pageToken, pageSize = PAGE_SIZE, historyLength = 0, statusTimestampAfter } = request;
  if (!contextId || statusTimestampAfter) {
    throw new UnsupportedOperationError('Tasks can be listed only by "contextId" and "status".');
  }
  const all = (await readTasks(gateway, contextId)).map((task) => toTask(task, historyLength)).reverse();
  const from = pageToken ? all.findIndex(({ id }) => id === pageToken) : 0;
  if (from < 0 || !(pageSize >= 1)) throw new RequestMalformedError('"pageToken" or "pageSize" is not valid.');
  const matches = (task: Task): boolean => !status || task.status?.state === status;
  const rest = all.slice(from).filter(matches);
  const nextPageToken = rest[pageSize]?.id ?? "";
  return { tasks: rest.slice(0, pageSize), nextPageToken, pageSize, totalSize: all.filter(matches).length };
}
