import type { Message } from "../core/types/messages.ts";
import { windowSnapshotOf } from "../session/host.ts";
import { waiting } from "../session/log/history.ts";
import type { Log } from "../session/log/log.ts";
import { messageWithId } from "../session/log/thread.ts";
import { isValidAfter, windowOf } from "../session/window.ts";
import type { ReadMessages, ReadStatus } from "./command.ts";
import type { Conversation } from "./conversation.ts";
import { badRequest } from "./replies.ts";
import { pageFailure, pageMessages } from "./view.ts";

/** What every server has. A client uses only what is listed, so that it works with an older server too. */
const FEATURES = ["window", "log", "replaces", "carry-on", "background"];

/** The body of `GET /:id/messages`. */
export function messagesBody(conversation: Conversation, log: Log, { window, features = [] }: ReadMessages): object {
  if (window?.before !== undefined && !log.state.positions.has(window.before)) {
    throw badRequest('The message that "before" names is not in this conversation.');
  }
  if (window?.after !== undefined && !isValidAfter(log, window.after)) {
    throw badRequest('"after" must be a cursor, or the id of a message in this conversation.');
  }
  const { messages, pending, running, steers, background, lastRun, ...position } = windowSnapshotOf(
    conversation,
    log,
    window ?? {},
  );
  const body = {
    messages: pageMessages(messages),
    pending,
    running,
    steers: steers && pageMessages(steers),
    background,
  };
  if (!window) return body;
  return {
    ...body,
    ...position,
    lastRun: lastRun && { ...lastRun, error: lastRun.error && pageFailure(lastRun.error) },
    features: [...FEATURES, ...(conversation.files ? ["files"] : []), ...features],
  };
}

export function statusBody({ coordinator }: Conversation, log: Log, { ids = [], lastRun }: ReadStatus): object {
  const messages = lastRun ? lastRunMessages(log) : ids.flatMap((id) => messageWithId(log.state, id) ?? []);
  return { messages: pageMessages(messages), pending: waiting(log.state), running: coordinator.isRunning(log) };
}

/** From the user's message that the last run's work goes back to. */
function lastRunMessages(log: Log): readonly Message[] {
  const { messages, last } = log.state;
  let from = Math.min(last?.from ?? Infinity, messages.length - 1);
  while (from > 0 && messages[from]?.role !== "user") from--;
  return windowOf(log, { limit: messages.length - from }).messages;
}
