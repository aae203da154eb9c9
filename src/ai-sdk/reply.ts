import { AgentError, type Finish, type Usage } from "../core/index.ts";
import { type Draft, type DraftPart, parseArguments, providerError, slipError } from "../provider/index.ts";
import { fromSdkError } from "./errors.ts";
import type { Replay } from "./prompt.ts";
import {
  type FinishReason,
  type GeneratedData,
  mergeOptions,
  type PromptPart,
  type StreamPart,
  type TokenCounts,
  type Warning,
} from "./specification.ts";

type PartOf<Type extends string> = Extract<StreamPart, { type: Type }>;

/** A reply that is being read. */
interface Reading {
  readonly draft: Draft;
  /** Text and reasoning that have not ended, by type and the provider's id. */
  readonly openTexts: Map<string, DraftPart>;
  /** Calls whose input has begun, and which the provider has not yet given whole. */
  readonly openCalls: Map<string, DraftPart>;
  /** Calls that the provider runs itself, and which have no result yet. */
  readonly providerCalls: Map<string, DraftPart>;
  readonly warnings: Warning[];
  refused?: boolean;
  /** Thrown at the stream's end, since the usage may still follow. */
  error?: AgentError;
}

/** Reads a stream into `draft`, and gives the package's warnings. The stream is closed on every way out. */
export async function readStream(
  stream: ReadableStream<unknown>,
  draft: Draft,
  signal: AbortSignal,
): Promise<Warning[]> {
  const reading: Reading = {
    draft,
    openTexts: new Map(),
    openCalls: new Map(),
    providerCalls: new Map(),
    warnings: [],
  };
  const reader = stream.getReader();
  const cancel = (): void => void reader.cancel().catch(() => {});
  signal.addEventListener("abort", cancel);
  try {
    while (!signal.aborted) {
      const { done, value } = await reader.read();
      if (done) break;
      readPart(reading, value as StreamPart);
      draft.keepAlive();
    }
  } catch (error) {
    // The provider's own error explains a connection that breaks after it, and a finished reply has lost nothing.
    if (!reading.error && !draft.finish) throw error;
  } finally {
    signal.removeEventListener("abort", cancel);
    cancel();
  }
  if (reading.error) throw reading.error;
  return reading.warnings;
}

/** Adds one part of the stream to the reply. `draft.finish` is set only if the stream finishes well. */
function readPart(reading: Reading, event: StreamPart): void {
  const { draft } = reading;
  switch (event.type) {
    case "text-start":
    case "text-delta":
    case "text-end":
    case "reasoning-start":
    case "reasoning-delta":
    case "reasoning-end":
      readText(reading, event);
      break;
    case "tool-input-start":
      if (!event.providerExecuted) beginCall(reading, event.id, event.toolName, event);
      break;
    case "tool-input-delta": {
      const call = reading.openCalls.get(event.id);
      if (call) draft.write(call, event.delta);
      break;
    }
    case "tool-call":
      readCall(reading, event);
      break;
    case "tool-result":
      if (!event.preliminary) readProviderResult(reading, event);
      break;
    case "tool-approval-request":
      throw new AgentError("config", "A tool that the provider runs asked for approval. Set it to need none.");
    case "source":
      draft.cite(event.url, event.title);
      break;
    case "file":
      keepMetadata(draft.add({ type: "file", mediaType: event.mediaType, url: urlOf(event) }), event);
      break;
    case "custom":
      addProviderPart(draft, event, { type: "custom", kind: event.kind });
      break;
    case "stream-start":
      reading.warnings.push(...(event.warnings ?? []));
      break;
    case "raw":
      readRaw(reading, Object(event.rawValue));
      break;
    case "error":
      reading.error ??= fromSdkError(event.error);
      break;
    case "finish":
      readFinish(reading, event);
  }
}

function readText({ draft, openTexts }: Reading, event: PartOf<`${"text" | "reasoning"}-${string}`>): void {
  const type = event.type.startsWith("text") ? "text" : "reasoning";
  const key = `${type} ${event.id}`;
  const part = openTexts.get(key) ?? draft.add({ type });
  // A provider may use an id again, once its part has ended.
  if (event.type.endsWith("end")) openTexts.delete(key);
  else openTexts.set(key, part);
  if (event.providerMetadata || (type === "reasoning" && event.delta)) keepMetadata(part, event);
  draft.write(part, event.delta);
}

/** Also marks the part as this provider's, where there is no metadata. */
function keepMetadata(part: DraftPart, { providerMetadata }: StreamPart): void {
  const kept = part.data as Replay | undefined;
  part.data = { ...kept, ...(providerMetadata && { metadata: mergeOptions(kept?.metadata, providerMetadata) }) };
}

function addProviderPart(draft: Draft, event: StreamPart, replayed: PromptPart): DraftPart {
  const part = draft.add({ type: "provider", data: { part: replayed } satisfies Replay });
  keepMetadata(part, event);
  return part;
}

function beginCall({ draft, openCalls }: Reading, id: string, name: string, event: StreamPart): DraftPart {
  const part = draft.add({ type: "tool-call", id, name });
  keepMetadata(part, event);
  openCalls.set(id, part);
  return part;
}

function readCall(reading: Reading, event: PartOf<"tool-call">): void {
  const { draft, openCalls, providerCalls } = reading;
  const { toolCallId, toolName, input, providerExecuted } = event;
  if (providerExecuted) {
    const call = { type: "tool-call", toolCallId, toolName, input: parseArguments(input), providerExecuted };
    providerCalls.set(toolCallId, addProviderPart(draft, event, call));
    return;
  }
  const part = openCalls.get(toolCallId) ?? beginCall(reading, toolCallId, toolName, event);
  openCalls.delete(toolCallId);
  keepMetadata(part, event);
  if (!part.text) draft.write(part, input);
  // The whole call holds, where its pieces add up to something else.
  Object.assign(part, { name: toolName, text: input });
}

function readProviderResult({ draft, providerCalls }: Reading, event: PartOf<"tool-result">): void {
  const { toolCallId, toolName, result: value } = event;
  const output = { type: event.isError ? "error-json" : "json", value };
  addProviderPart(draft, event, { type: "tool-result", toolCallId, toolName, output });
  providerCalls.delete(toolCallId);
}

function readFinish(reading: Reading, event: PartOf<"finish">): void {
  const { draft, providerCalls } = reading;
  const usage = usageOf(event.usage);
  if (usage) draft.count(usage);
  if (reading.error) return;
  draft.finish = finishOf(reading, event.finishReason);
  // A provider's call may wait for one of ours. Otherwise it gets no result now, and a history with it is refused.
  if (hasPart(draft, "tool-call")) return;
  for (const call of providerCalls.values()) draft.parts.splice(draft.parts.indexOf(call), 1);
}

const hasPart = ({ parts }: Draft, type: DraftPart["type"]): boolean => parts.some((part) => part.type === type);

/** OpenAI's package passes over the refusals of the Responses API. */
function readRaw(reading: Reading, { type, refusal }: { type?: unknown; refusal?: string }): void {
  if (type !== "response.refusal.done") return;
  reading.refused = true;
  if (!reading.draft.parts.some(({ text }) => text === refusal))
    reading.draft.write(reading.draft.add({ type: "text" }), refusal);
}

/** `undefined` for a stream that was cut: providers close one with a `finish` all the same, which has no reason. */
function finishOf({ draft, refused, openCalls }: Reading, { unified, raw }: FinishReason): Finish | undefined {
  if (refused || unified === "content-filter" || /refusal|safety|escalation/i.test(raw ?? "")) return "refusal";
  if (unified === "length" || raw === "model_context_window_exceeded" || raw === "pause_turn") return "length";
  if (openCalls.size > 0 || (unified === "other" && !raw)) return undefined;
  const hasCalls = hasPart(draft, "tool-call");
  if (unified === "tool-calls" && !hasCalls && !hasPart(draft, "provider"))
    throw slipError("The reply announced a call, and made none.");
  if (unified === "stop" || unified === "tool-calls" || (unified === "other" && !hasCalls)) return "stop";
  throw providerError(`The reply ended with "${raw ?? unified}".`);
}

function usageOf({ inputTokens: input, outputTokens: output }: TokenCounts = {}): Usage | undefined {
  if (input?.total === undefined && output?.total === undefined) return undefined;
  return {
    input: input?.total ?? 0,
    output: output?.total ?? 0,
    cachedInput: input?.cacheRead,
    cacheWrite: input?.cacheWrite || undefined,
    reasoning: output?.reasoning,
  };
}

function urlOf({ data, mediaType }: { data: GeneratedData; mediaType: string }): string {
  if (typeof data === "string") return `data:${mediaType};base64,${data}`;
  if ("type" in data) return data.type === "url" ? String(data.url) : urlOf({ data: data.data, mediaType });
  return urlOf({ data: btoa(Array.from(data, (byte) => String.fromCharCode(byte)).join("")), mediaType });
}
