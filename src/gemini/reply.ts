import type { Candidate, FunctionCall, GenerateContentResponse, Part as WirePart } from "@google/genai";
import type { Finish, ModelRequest } from "../core/index.ts";
import { type Draft, type DraftPart, PAUSED, providerError, type ReplyReader, slipError } from "../provider/index.ts";
import type { Continuation } from "./continuation.ts";
import type { PartData } from "./history.ts";
import { type Args, addPartialArg } from "./partial-args.ts";

/** One reply while it is read. */
interface Reading {
  readonly draft: Draft;
  /** It carries on an earlier request's reply, and so may be empty. */
  readonly continued: boolean;
  /** The text or reasoning that further text is appended to. */
  prose?: DraftPart;
  /** A call whose input is still streaming. */
  call?: { part: DraftPart; args: Args };
  answerTokens?: number;
}

/** A reason comes as its number where the address asks for `enum-encoding=int`, as those of Google's clients do. */
function finishOf({ finishReason, finishMessage = "", continuationToken }: Candidate): Finish {
  const reason = String(finishReason);
  if (/^(STOP|1)$/.test(reason)) return "stop";
  if (reason === "CONTINUATION" && continuationToken) return PAUSED;
  if (/^2$|MAX_TOKENS|CONTINUATION/.test(reason)) return "length";
  if (/^[34678]$|SAFETY|RECITATION|BLOCKLIST|PROHIBITED|SPII|LANGUAGE|ARMOR|ESCALATION|JAILBREAK/.test(reason))
    return "refusal";
  if (/MALFORMED|UNEXPECTED_TOOL_CALL/.test(reason)) throw slipError(`The model slipped: ${reason} ${finishMessage}`);
  throw providerError(`${reason} ${finishMessage}`);
}

function readCall(reading: Reading, given: FunctionCall, thoughtSignature: string | undefined): void {
  const { id, name, args, partialArgs, willContinue } = given;
  if (name || !reading.call) {
    if (!name && !partialArgs) return;
    const data: PartData | undefined = id || thoughtSignature ? { id, thoughtSignature } : undefined;
    reading.call = { part: reading.draft.add({ type: "tool-call", id, name, data }), args: args ?? {} };
  }
  for (const piece of partialArgs ?? []) addPartialArg(reading.call.args, piece);
  if (willContinue) return;
  reading.draft.write(reading.call.part, JSON.stringify(reading.call.args));
  reading.call = undefined;
}

function readProse(reading: Reading, { text, thought }: WirePart, data: PartData | undefined): void {
  const { draft } = reading;
  const type = thought ? "reasoning" : "text";
  let { prose } = reading;
  // A signature that comes with no text belongs to the text before it, unless that has one already.
  if (!prose || prose !== draft.parts.at(-1) || prose.type !== type || (data && (text || prose.data)))
    prose = reading.prose = draft.add({ type });
  prose.data ??= data;
  draft.write(prose, text);
}

const isProviderPart = (part: WirePart): boolean =>
  part.text == null && Object.entries(part).some(([key, value]) => value && !/^thought(Signature)?$/.test(key));

function readPart(reading: Reading, part: WirePart): void {
  const { text, thoughtSignature, functionCall, inlineData } = part;
  const data: PartData | undefined = thoughtSignature ? { thoughtSignature } : undefined;
  if (functionCall) readCall(reading, functionCall, thoughtSignature);
  else if (inlineData) {
    const { mimeType: mediaType } = inlineData;
    reading.draft.add({ type: "file", mediaType, url: `data:${mediaType};base64,${inlineData.data}`, data });
  } else if (isProviderPart(part)) reading.draft.add({ type: "provider", data: part });
  else if (text || data) readProse(reading, part, data);
}

function readUsage(reading: Reading, counts: GenerateContentResponse["usageMetadata"]): void {
  if (!counts?.promptTokenCount && !counts?.totalTokenCount) return;
  const prompt = counts.promptTokenCount;
  const output = (counts.candidatesTokenCount ?? 0) + (counts.thoughtsTokenCount ?? 0);
  reading.answerTokens = counts.candidatesTokenCount;
  reading.draft.count({
    // A prompt with a file given by its address may be counted only in the total.
    input: prompt
      ? prompt + (counts.toolUsePromptTokenCount ?? 0)
      : Math.max((counts.totalTokenCount ?? 0) - output, 0),
    output,
    cachedInput: counts.cachedContentTokenCount ?? undefined,
    reasoning: counts.thoughtsTokenCount ?? undefined,
  });
}

function readFinish({ draft, call }: Reading, candidate: Candidate): void {
  const finish = finishOf(candidate);
  const { parts } = draft;
  if (call && (finish === "stop" || finish === PAUSED)) throw providerError("The reply ended inside a call.");
  draft.finish = finish;
  if (finish === PAUSED) draft.native = [{ continuationToken: candidate.continuationToken as string }];
  if (finish === "stop" || finish === PAUSED) return;
  // A call of the provider's own that got no result is not to be sent back.
  const at = parts.findLastIndex(({ type }) => type === "provider");
  const last = parts[at]?.data as WirePart | undefined;
  if (last?.executableCode || last?.toolCall) parts.splice(at, 1);
}

function readEvent(reading: Reading, event: GenerateContentResponse): void {
  const { draft } = reading;
  readUsage(reading, event.usageMetadata);
  const blocked = event.promptFeedback?.blockReason;
  if (blocked && !/UNSPECIFIED/.test(blocked)) draft.finish = "refusal";
  const candidate = event.candidates?.find(({ index }) => !index);
  if (!candidate) return;
  for (const part of candidate.content?.parts ?? []) readPart(reading, part);
  for (const chunk of candidate.groundingMetadata?.groundingChunks ?? []) {
    const source = chunk.web ?? chunk.retrievedContext ?? chunk.maps;
    draft.cite(source?.uri, source?.title);
  }
  // Nothing that follows a refusal takes it back.
  if (candidate.finishReason && !/UNSPECIFIED/.test(candidate.finishReason) && draft.finish !== "refusal")
    readFinish(reading, candidate);
}

const isAnswer = ({ type, text }: DraftPart): boolean => (type === "text" ? Boolean(text) : type !== "reasoning");

/** Gemini at times says STOP without having written a token of its answer. Asked again, it answers. */
function rejectEmptyStop({ draft, continued, answerTokens }: Reading): void {
  if (draft.finish === "stop" && !continued && !answerTokens && !draft.parts.some(isAnswer))
    throw slipError("The model ended its turn with no answer and no call.");
}

export function geminiReader(draft: Draft, { continuationToken }: ModelRequest & Continuation): ReplyReader {
  const reading: Reading = { draft, continued: continuationToken !== undefined };
  return {
    // There is no last event: usage may follow the finish.
    event: (event: GenerateContentResponse) => readEvent(reading, event),
    end: () => rejectEmptyStop(reading),
    // A proxy that drops `alt=sse` gets the events as one array.
    whole(body: GenerateContentResponse | GenerateContentResponse[]) {
      for (const event of [body].flat()) readEvent(reading, event);
      rejectEmptyStop(reading);
    },
  };
}
