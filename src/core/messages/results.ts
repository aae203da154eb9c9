import type { Json, Message, Part, Pending, ToolCall, ToolMessage, ToolStatus } from "../types/messages.ts";
import { isString } from "../util/check.ts";
import { callsOf, seal, textPart } from "./read.ts";

/** The `state` of a pending message. It is stored, so its fields keep their names. */
export type Pause = {
  /** If it is empty, nothing is awaited, and the call runs when the conversation goes on. */
  readonly pending: readonly Pending[];
  /** Which tool the call meant when it paused. An answer must not reach another tool of the same name. */
  readonly target?: string;
  /** The call had started, and was cut off. With "resumable", its tool was one that can go on from there. */
  readonly started?: false | Started;
  /** The messages of the call's first child run. Set, if only to an empty list, once the tool has done any work. */
  readonly saved?: readonly Message[];
  /** The messages of each of its further child runs. */
  readonly savedOthers?: readonly (readonly Message[])[];
  /** What the tool gave to `pause()`. */
  readonly toolState?: Json;
  /** How many of `pending`, from the first on, the tool asked for itself. The rest are its children's. */
  readonly ownPending?: number;
};

export type Started = true | "resumable";

/** The messages of each child run of a paused call, in the order in which they began. */
export function childrenOf({ saved, savedOthers = [] }: Pause): (readonly Message[])[] {
  return saved ? [saved, ...savedOthers] : [];
}

/** The fields of a `Pause` that `childrenOf` reads. */
export function savedFields([saved = [], ...others]: readonly (readonly Message[])[]): Partial<Pause> {
  return others.length > 0 ? { saved, savedOthers: others } : { saved };
}

/** What comes before the ids of a child run's calls, so that they are unique in the top run. */
export function childIdPrefix(callId: string, childIndex: number): string {
  return childIndex === 0 ? `${callId}/` : `${callId}/${childIndex}:`;
}

/** The path from a run's first agent to the agent whose call this is, such as "research/" or "toBilling>". */
export function agentPathOf({ agent, via = [] }: Pending): string {
  return agent ?? via.map((name) => `${name}/`).join("");
}

/** What the model reads when a tool gave no result of its own. */
export const notes: Partial<Record<ToolStatus, string>> = {
  interrupted: "[interrupted: this tool call never ran]",
  abandoned: "[abandoned: this tool call was cut off and may have taken effect; check before repeating it]",
  denied: "[denied: this tool call was not approved]",
  pending: "[pending: this tool call is waiting for an answer]",
};

/** Fixed by the call's place, so that a result has the same id in whichever process it is made. */
export function resultId(replyId: string, index: number): string {
  return `${replyId}.${index}`;
}

/** `extra` must be frozen JSON. */
export function toolMessage(
  id: string,
  call: Pick<ToolCall, "id" | "name">,
  status: ToolStatus,
  content: string | readonly Part[] = notes[status] ?? "",
  extra?: Partial<ToolMessage>,
): ToolMessage {
  const parts = isString(content) ? [textPart(content)] : content;
  return seal({ ...extra, id, role: "tool", callId: call.id, name: call.name, status, content: parts });
}

export function pauseOf(result: ToolMessage, { id, name, input }: ToolCall): Pause {
  const state = result.state as Pause | undefined;
  return state?.pending ? state : { pending: [{ type: "approval", call: { id, name, input } }] };
}

/** The result of a waiting call that the conversation has moved on from. */
export function deniedResult(result: ToolMessage, call: ToolCall): ToolMessage {
  const midway = "[denied: a step of this tool call was not approved; the steps before it may have taken effect]";
  return toolMessage(result.id, call, "denied", pauseOf(result, call).saved === undefined ? undefined : midway);
}

/** The last reply, its calls and their results, unless the conversation has moved on. Needs a repaired history. */
export function lastTurn(messages: readonly Message[]) {
  const at = messages.findLastIndex((message) => message.role !== "tool");
  const reply = messages[at];
  if (reply?.role !== "assistant") return undefined;
  return { at, reply, calls: callsOf(reply), results: messages.slice(at + 1) as ToolMessage[] };
}

export type LastTurn = NonNullable<ReturnType<typeof lastTurn>>;

export function pendingOf(messages: readonly Message[]): Pending[] {
  const { results = [], calls = [] } = lastTurn(messages) ?? {};
  return results.flatMap((result, at) =>
    result.status === "pending" ? pauseOf(result, calls[at] as ToolCall).pending : [],
  );
}
