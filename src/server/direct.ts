import { AgentError, configError } from "../core/error.ts";
import { textOf } from "../core/messages/read.ts";
import type { BackgroundCall } from "../core/types/background.ts";
import type { Limit, Status } from "../core/types/events.ts";
import type { FilePart, Json, Message, Pending, TextPart, Usage } from "../core/types/messages.ts";
import { aBoolean, aCount, anObject, anything, aString, assertValid, checkOptions } from "../core/util/check.ts";
import { toJson } from "../core/util/json.ts";
import { cancelCall, summaryOf } from "../session/background/control.ts";
import { follow } from "../session/follow.ts";
import { waiting } from "../session/log/history.ts";
import { deleteSession } from "../session/operations.ts";
import { type ScheduledInput, schedule, unschedule } from "../session/schedule.ts";
import type { SessionAnswer } from "../session/session.ts";
import { stop } from "../session/stop.ts";
import { checkId } from "../session/stores/arguments.ts";
import { windowOf } from "../session/window.ts";
import type { Body } from "./body.ts";
import type { Send, UserInput } from "./command.ts";
import { type Conversation, finish, recoverAndRead } from "./conversation.ts";
import { enqueueRun } from "./enqueue.ts";
import { assertCanTake } from "./files.ts";
import { fingerprintOf, readKey, readRunBody, readUserInput } from "./input.ts";

export interface SendOptions {
  /** Stored with the run, as if `authorize` had returned it. */
  readonly caller?: Json;
  /** A repeat with the same key, such as a webhook's second delivery, joins the first one's run. */
  readonly key?: string;
  /** With `false`, resolves as soon as the run is stored, and not when it ends. */
  readonly wait?: boolean;
}

export interface SendResult {
  readonly runId: string;
  /** `running` only with `wait: false`. */
  readonly status: Status | "running";
  /** Of the run's last reply. */
  readonly text: string;
  readonly pending: readonly Pending[];
  readonly usage: Usage;
  readonly limit?: Limit;
}

/** A served conversation, for the server's own code. Nothing here asks `authorize`, or hides what a page may not see. */
export interface ServerConversation {
  readonly id: string;
  /** What is stored: all of it, or the latest `limit` messages, or those `before` a message's id. */
  readonly messages: (options?: { readonly before?: string; readonly limit?: number }) => Promise<readonly Message[]>;
  readonly pending: () => Promise<readonly Pending[]>;
  /** Sends a user's message, which queues like a page's. Rejects if the run fails. */
  readonly send: (
    input: string | readonly (string | TextPart | FilePart)[],
    options?: SendOptions,
  ) => Promise<SendResult>;
  /** Answers calls that wait. The run goes on as the caller who began it. */
  readonly answer: (answers: SessionAnswer | readonly SessionAnswer[], options?: SendOptions) => Promise<SendResult>;
  /** False if no run is going on. */
  readonly stop: () => Promise<boolean>;
  readonly delete: () => Promise<void>;
  readonly background: () => Promise<readonly BackgroundCall[]>;
  /** Ends a background call. False if it has ended already. */
  readonly cancel: (callId: string) => Promise<boolean>;
  /** Stores input that is to start a run later, once, and gives its name. A handler needs a `scheduler` for it. */
  readonly schedule: (options: ScheduledInput) => Promise<string>;
  readonly unschedule: (name: string) => Promise<boolean>;
}

/** A call of one of those methods. It is JSON, so that it can travel to a Durable Object. */
export type DirectCall = Readonly<
  | { method: "messages"; before?: string; limit?: number }
  | { method: "pending" | "stop" | "delete" | "background" }
  | { method: "cancel"; callId: string }
  | { method: "schedule"; options: ScheduledInput & { input: UserInput["content"] } }
  | { method: "unschedule"; name: string }
  | { method: "send"; send: Send; wait: boolean }
>;

/** The calling side: checks the arguments, and hands each call to `dispatch`. */
export function serverConversation(id: string, dispatch: (call: DirectCall) => Promise<unknown>): ServerConversation {
  checkId(id);
  const call = async <T>(make: () => DirectCall | Promise<DirectCall>): Promise<T> => {
    try {
      return (await dispatch(await make())) as T;
    } catch (error) {
      throw asCallersError(error);
    }
  };
  return Object.freeze<ServerConversation>({
    id,
    messages: (options = {}) =>
      call(() => {
        checkOptions("the options of messages()", options, { before: aString, limit: aCount(1) });
        return { ...options, method: "messages" };
      }),
    pending: () => call(() => ({ method: "pending" })),
    send: (input, options) => call(() => sendCall({ input: input ?? null }, options)),
    answer: (answers, options) => call(() => sendCall({ answers: [answers].flat() }, options)),
    stop: () => call(() => ({ method: "stop" })),
    delete: () => call(() => ({ method: "delete" })),
    background: () => call(() => ({ method: "background" })),
    cancel: (callId) => call(() => ({ method: "cancel", callId })),
    schedule: (options) => call(() => scheduleCall(options)),
    unschedule: (name) => call(() => ({ method: "unschedule", name })),
  });
}

/** What is a 400 for a page is a mistake in the calling code here. */
export function asCallersError(error: unknown): unknown {
  const isBadInput = error instanceof AgentError && error.public && error.httpStatus === 400;
  return isBadInput ? configError(error.message) : error;
}

async function sendCall(body: Body, options: SendOptions = {}): Promise<DirectCall> {
  checkOptions("the options of send() or answer()", options, { caller: anything, key: aString, wait: aBoolean });
  const { caller, key, wait = true } = options;
  const send: Send = {
    ...readRunBody(body, true),
    type: "send",
    caller: caller === undefined ? caller : toJson(caller),
  };
  if (key === undefined) return { method: "send", send, wait };
  return {
    method: "send",
    send: { ...send, key: readKey('"key"', key), fingerprint: await fingerprintOf(send) },
    wait,
  };
}

function scheduleCall(options: ScheduledInput): DirectCall {
  assertValid("The options of schedule()", options, anObject);
  const at = options.at instanceof Date ? options.at.getTime() : options.at;
  return { method: "schedule", options: { ...options, at, input: readUserInput(options.input).content } };
}

/** The conversation's side. */
export async function performDirect(conversation: Conversation, call: DirectCall): Promise<unknown> {
  switch (call.method) {
    case "messages":
      return windowOf(await recoverAndRead(conversation), call).messages;
    case "pending":
      return waiting((await recoverAndRead(conversation)).state);
    case "stop":
      return finish(conversation, stop(conversation));
    case "delete":
      return finish(conversation, deleteSession(conversation, { heartbeat: true }));
    case "background":
      return Array.from((await recoverAndRead(conversation)).state.background.values(), summaryOf);
    case "cancel":
      return finish(conversation, cancelCall(conversation, call.callId));
    case "schedule":
      await assertCanTake(conversation, { role: "user", content: call.options.input });
      return finish(conversation, schedule(conversation, call.options));
    case "unschedule":
      return finish(conversation, unschedule(conversation, call.name));
    case "send": {
      const { run } = await finish(conversation, enqueueRun(conversation, call.send));
      if (call.wait) return resultOf(conversation, run);
      return { runId: run, status: "running", text: "", pending: [], usage: { input: 0, output: 0 } };
    }
  }
}

async function resultOf(conversation: Conversation, runId: string): Promise<SendResult> {
  let reply: Message | undefined;
  // A repeat of a send may have joined a run whose server has died.
  await recoverAndRead(conversation);
  for await (const batch of follow(conversation, { run: runId })) {
    for (const { event } of batch) {
      if (event.type === "message" && event.message.role === "assistant") reply = event.message;
      if (event.type !== "end") continue;
      const { status, pending, usage, limit, error } = event;
      if (status !== "failed") return { runId, status, text: textOf(reply), pending, usage, ...(limit && { limit }) };
      throw new AgentError(error?.code ?? "internal", error?.message ?? "The run failed.", { public: error?.public });
    }
  }
  throw new AgentError("deleted", "The conversation was deleted before the run had ended.");
}
