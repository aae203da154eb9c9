import { textOf, toMessage, withCallIds } from "../messages/read.ts";
import type { AssistantMessage, Message, Part } from "../types/messages.ts";
import type { Piece, Reply } from "../types/model.ts";
import type { Schema } from "../types/tools.ts";
import { assertValid, oneOf } from "../util/check.ts";
import { newId } from "../util/id.ts";
import { isList } from "../util/json.ts";
import { partialOutput } from "./output.ts";
import { emit, type Run } from "./run.ts";

/** A step's reply while it streams to the listeners. */
export interface LiveReply {
  readonly run: Run;
  readonly id: string;
  readonly outputSchema: Schema | undefined;
  /** The ids that stand in for call ids which the conversation has used already. */
  readonly replacedIds: Map<string, string>;
  /** What the current try has shown. A retry starts it afresh. */
  shown: Shown;
}

interface Shown {
  state: "nothing" | "part" | "whole";
  /** In pieces, which are joined only if the reply is cut short. */
  readonly text: string[];
  readonly reasoning: string[];
  readonly output: ReturnType<typeof partialOutput> | undefined;
}

const aFinish = oneOf("stop", "tool-calls", "length", "refusal", "aborted", "error");

export function createLiveReply(run: Run, outputSchema: Schema | undefined): LiveReply {
  return { run, id: newId(), outputSchema, replacedIds: new Map(), shown: nothingShown(run, outputSchema) };
}

function nothingShown(run: Run, schema: Schema | undefined): Shown {
  return { state: "nothing", text: [], reasoning: [], output: schema && partialOutput(run, schema) };
}

export function showPiece(live: LiveReply, piece: Piece): void {
  const { run, shown } = live;
  if (piece.type === "text" || piece.type === "reasoning") {
    const { type, text } = piece;
    if (!text) return;
    (type === "text" ? shown.text : shown.reasoning).push(text);
    shown.state = "part";
    emit(run, { type, text });
    if (type === "text") shown.output?.(text);
  } else if (piece.type === "tool-input") {
    shown.state = "part";
    emit(run, { type: piece.type, callId: unusedId(live, piece.callId), name: piece.name, text: piece.text });
  } else if (piece.type === "retry") {
    live.shown = nothingShown(run, live.outputSchema);
    emit(run, piece);
  }
}

/** Some servers start their call ids afresh in every reply. */
function unusedId({ run, replacedIds }: LiveReply, callId: string): string {
  if (callId && !run.callIds.has(callId)) return callId;
  if (!replacedIds.has(callId)) replacedIds.set(callId, newId());
  return replacedIds.get(callId) as string;
}

/** What a model or a middleware gave, as a checked message with the step's id. */
export function toReply({ id }: LiveReply, given: Reply): AssistantMessage {
  const calling = isList(given?.content) && given.content.some((part) => (part as Part)?.type === "tool-call");
  let finish = given?.finish || "stop";
  assertValid("The reply's finish", finish, aFinish);
  if (finish === "stop" || finish === "tool-calls") finish = calling ? "tool-calls" : "stop";
  return toMessage({ ...given, id, role: "assistant", finish }, "The model's reply") as AssistantMessage;
}

/** Shows what the pieces had not, and gives the reply with an id of its own for each call. */
export function completeReply(live: LiveReply, reply: AssistantMessage): Message {
  if (live.shown.text.length === 0) showPiece(live, { type: "text", text: textOf(reply) });
  live.shown.output?.(textOf(reply), true);
  const { callIds } = live.run;
  return withCallIds(reply, (given) => {
    const wanted = unusedId(live, given);
    // Two calls of one reply may have the same id too.
    const callId = callIds.has(wanted) ? newId() : wanted;
    callIds.add(callId);
    return callId;
  });
}

/** The text that was shown before a stop or a failure, if there was any. */
export function partialReply(live: LiveReply, model: string): Message | undefined {
  const { shown } = live;
  const { aborted } = live.run.signal;
  const content = (["reasoning", "text"] as const).flatMap((type): Part | [] =>
    shown[type].length > 0 ? { type, text: shown[type].join("") } : [],
  );
  // A whole reply that a middleware then threw on was turned down, and stays out of the history.
  if (content.length === 0 || (shown.state === "whole" && !aborted)) return undefined;
  return toReply(live, { content, model, finish: aborted ? "aborted" : "error" });
}
