import { seal } from "../../core/messages/read.ts";
import { type Pause, toolMessage } from "../../core/messages/results.ts";
import type { CheckedAnswer } from "../../core/tools/answers.ts";
import type { Json, ToolCall, ToolMessage } from "../../core/types/messages.ts";
import { frozenJson } from "../../core/util/json.ts";
import type { BackgroundEntry, StoredEntry } from "./entries.ts";
import { apply, emptyState, openRunOf, type State } from "./state.ts";
import { isPending, putMessage } from "./thread.ts";

/** A call that goes on beside the conversation. */
export interface BackgroundRecord {
  /** The id of the result that it got at once. */
  readonly id: string;
  readonly call: ToolCall;
  /** The id of the reply that made it. */
  readonly replyId: string;
  readonly caller: Json | undefined;
  /** A small conversation of its own, the call and its real result, with its own runs and children. */
  readonly state: State;
  /** Answers that no run of it has taken yet. */
  readonly newAnswers: Map<string, CheckedAnswer>;
  /** How many outcomes in a row led to it with no word from a person. */
  chain: number;
  cancelled: boolean;
  progress: Json | undefined;
}

export type BackgroundPhase = "queued" | "running" | "waiting" | "ended";

export function noticeId({ id }: Pick<BackgroundRecord, "id">): string {
  return `${id}.notice`;
}

/** Pending until the call has ended. */
export function resultOf({ state }: BackgroundRecord): ToolMessage {
  return state.messages[1] as ToolMessage;
}

export function phaseOf(record: BackgroundRecord): BackgroundPhase {
  const result = resultOf(record);
  if (result.status !== "pending") return "ended";
  if (openRunOf(record.state)) return "running";
  const { pending } = result.state as Pause;
  const mayGoOn =
    record.cancelled || pending.length === 0 || pending.some(({ call }) => record.newAnswers.has(call.id));
  return mayGoOn ? "queued" : "waiting";
}

/** `placeholder` is the result that the call got at once, and `pause` says what it needs before it may run. */
export function addBackgroundCall(root: State, placeholder: ToolMessage, pause: Pause): void {
  const reply = root.messages.findLast(({ role }) => role === "assistant");
  const call = reply?.content.find((part) => part.type === "tool-call" && part.id === placeholder.callId);
  if (!reply || call?.type !== "tool-call") throw new Error("its background call is not in the last reply");
  if (root.background.has(placeholder.id)) return;
  const { id } = placeholder;
  const caller = root.callers.at(-1);
  const state = emptyState();
  putMessage(state, seal({ id: reply.id, role: "assistant", content: [call] }));
  putMessage(state, toolMessage(id, call, "pending", undefined, { state: frozenJson(pause) }));
  state.callers.push(caller, caller);
  const record: BackgroundRecord = {
    id,
    call,
    replyId: reply.id,
    caller,
    state,
    newAnswers: new Map(),
    chain: root.chain,
    cancelled: false,
    progress: undefined,
  };
  root.background.set(id, record);
  root.unreported.set(noticeId(record), record);
  for (const each of pause.pending) root.everWaited.add(each.call.id);
}

export function applyToBackground(root: State, stored: BackgroundEntry & StoredEntry): void {
  const { call, entry, v, id, at } = stored;
  const record = root.background.get(call);
  if (!record) return;
  const { state, newAnswers } = record;
  if (entry.type === "answer") {
    for (const answer of entry.answers) newAnswers.set(answer.callId, answer);
    for (const name of entry.allow ?? []) root.allowed.add(name);
    if (entry.key !== undefined) root.answerKeys.set(entry.key, entry.fingerprint);
    if (!entry.expired) record.chain = 0;
  } else if (entry.type === "cancel") {
    record.cancelled = true;
    const open = openRunOf(state);
    if (open) open.stopped = true;
  } else if (entry.type === "progress") {
    record.progress = entry.data;
    state.seenAt = at ?? state.seenAt;
  } else {
    apply(state, { ...entry, v, id, at } as StoredEntry);
  }
  if (entry.type === "run") {
    newAnswers.clear();
    root.backgroundRuns.push({ callId: record.call.id, state, run: entry.run });
  }
  if (entry.type === "message" && isPending(entry.message))
    for (const each of state.everWaited) root.everWaited.add(each);
}

/** After a rewind: a call whose message has gone is cancelled, and an outcome that has gone is to enter again. */
export function rewindBackground(root: State): void {
  root.unreported.clear();
  for (const [id, record] of root.background) {
    if (!root.positions.has(id)) root.background.delete(id);
    else if (!root.positions.has(noticeId(record))) root.unreported.set(noticeId(record), record);
  }
}
