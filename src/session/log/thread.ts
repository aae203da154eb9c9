import type { Pause, Started } from "../../core/messages/results.ts";
import type { Message, ToolMessage } from "../../core/types/messages.ts";

/** The messages of a conversation, or of one child run inside it. */
export interface Thread {
  /** Results lie in the order in which they settled; `repair` puts them in the model's. */
  readonly messages: Message[];
  readonly positions: Map<string, number>;
  /** The calls of the last reply that have started or paused, by their results' ids. */
  readonly calls: Map<string, CallRecord>;
}

export interface CallRecord {
  /** Its tool has started, and has not paused since. */
  started?: Started;
  /** Its latest pending result, which a result such as `interrupted` may have replaced in the thread. */
  paused?: ToolMessage;
}

export function emptyThread(): Thread {
  return { messages: [], positions: new Map(), calls: new Map() };
}

export function childKey(resultId: string, index: number): string {
  return `${resultId}/${index}`;
}

export function isPending(message: Message | undefined): message is ToolMessage {
  return message?.role === "tool" && message.status === "pending";
}

export function messageWithId({ messages, positions }: Thread, id: string): Message | undefined {
  return messages[positions.get(id) ?? -1];
}

/** Adds a message, or puts it in the place of an earlier one with its id. */
export function putMessage(thread: Thread, message: Message): void {
  const at = thread.positions.get(message.id) ?? thread.messages.length;
  if (message.role === "assistant" && at === thread.messages.length && thread.calls.size > 0) thread.calls.clear();
  thread.messages[at] = message;
  thread.positions.set(message.id, at);
  if (!isPending(message)) return;
  thread.calls.set(message.id, {
    paused: message,
    started: (message.state as Pause | undefined)?.started || undefined,
  });
}

export function markStarted({ calls }: Thread, resultId: string, resumable: boolean | undefined): void {
  calls.set(resultId, { ...calls.get(resultId), started: resumable ? "resumable" : true });
}

/** Removes the message with this id, and all after it. */
export function cutThread(thread: Thread, from: string): void {
  const at = thread.positions.get(from);
  if (at === undefined) throw new Error(`it rewinds to "${from}", which is not in the conversation`);
  for (const { id } of thread.messages.splice(at)) thread.positions.delete(id);
  thread.calls.clear();
}
