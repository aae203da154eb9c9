import type { FunctionCall, GenerateContentResponse, PartialArg, Part as WirePart } from "@google/genai";
import type { Finish } from "../core/types/messages.ts";
import type { Draft, DraftPart } from "../provider/draft.ts";
import { providerError } from "../provider/errors.ts";
import type { Kept } from "./history.ts";

type Tree = Record<string, unknown>;

/** A reason comes as its number where the address asks for `enum-encoding=int`, as those of Google's clients do. */
function finishOf(reason: string, words = ""): Finish {
  if (/^(STOP|1)$/.test(reason)) return "stop";
  if (/^2$|MAX_TOKENS|CONTINUATION/.test(reason)) return "length";
  if (/^[34]$|SAFETY|RECITATION|BLOCKLIST|PROHIBITED|SPII|LANGUAGE|ARMOR/.test(reason)) return "refusal";
  throw providerError(`${reason} ${words}`);
}

/** Vertex AI can be asked to stream a call's input, as values by their path. */
function assign(args: Tree, { jsonPath = "", stringValue, numberValue, boolValue }: PartialArg): void {
  const steps = [...jsonPath.matchAll(/\[(\d+)\]|\[['"](.*?)['"]\]|\.([^.[]+)/g)];
  let node = args;
  steps.forEach(([, index, quoted, plain], at) => {
    const key = (index ?? quoted ?? plain) as string;
    const next = steps[at + 1];
    const old = Object.hasOwn(node, key) ? node[key] : undefined;
    const leaf = stringValue == null ? (numberValue ?? boolValue ?? null) : (old ?? "") + stringValue;
    const value = next ? (old ?? (next[1] ? [] : {})) : leaf;
    // Unlike an assignment, this keeps a "__proto__" key as data.
    Object.defineProperty(node, key, { value, enumerable: true, configurable: true });
    node = value as Tree;
  });
}

export function geminiReader(draft: Draft): (event: GenerateContentResponse | GenerateContentResponse[]) => boolean {
  const { parts } = draft;
  let prose: DraftPart | undefined;
  let call: { part: DraftPart; args: Tree } | undefined;

  function readCall({ id, name, args, partialArgs, willContinue }: FunctionCall, thoughtSignature?: string): void {
    if (name || !call) {
      if (!name && !partialArgs) return;
      const data: Kept | undefined = id || thoughtSignature ? { id, thoughtSignature } : undefined;
      call = { part: draft.add({ type: "tool-call", id, name, data }), args: args ?? {} };
    }
    for (const piece of partialArgs ?? []) assign(call.args, piece);
    if (willContinue) return;
    draft.write(call.part, JSON.stringify(call.args));
    call = undefined;
  }

  function readPart(part: WirePart): void {
    const { text, thought, thoughtSignature, functionCall, inlineData } = part;
    const data: Kept | undefined = thoughtSignature ? { thoughtSignature } : undefined;
    if (functionCall) readCall(functionCall, thoughtSignature);
    else if (inlineData) {
      const { mimeType: mediaType } = inlineData;
      draft.add({ type: "file", mediaType, url: `data:${mediaType};base64,${inlineData.data}`, data });
    } else if (text == null && Object.entries(part).some(([key, value]) => value && !/^thought(Signature)?$/.test(key)))
      draft.add({ type: "provider", data: part });
    else if (text || data) {
      const type = thought ? "reasoning" : "text";
      // A signature that comes with no text closes the text before it, unless that has one already.
      if (!prose || prose !== parts.at(-1) || prose.type !== type || (data && (text || prose.data)))
        prose = draft.add({ type });
      prose.data ??= data;
      draft.write(prose, text);
    }
  }

  function read(event: GenerateContentResponse): void {
    const counts = event.usageMetadata ?? {};
    const prompt = counts.promptTokenCount;
    const total = counts.totalTokenCount ?? 0;
    if (prompt || total) {
      const output = (counts.candidatesTokenCount ?? 0) + (counts.thoughtsTokenCount ?? 0);
      draft.count({
        // A prompt with a file given by its address may be counted only in the total.
        input: prompt ? prompt + (counts.toolUsePromptTokenCount ?? 0) : Math.max(total - output, 0),
        output,
        cachedInput: counts.cachedContentTokenCount ?? undefined,
        reasoning: counts.thoughtsTokenCount ?? undefined,
      });
    }
    if (event.promptFeedback?.blockReason) draft.finish = "refusal";
    const candidate = event.candidates?.find(({ index }) => !index);
    candidate?.content?.parts?.forEach(readPart);
    for (const chunk of candidate?.groundingMetadata?.groundingChunks ?? []) {
      const source = chunk.web ?? chunk.retrievedContext ?? chunk.maps;
      draft.cite(source?.uri, source?.title);
    }
    const reason = candidate?.finishReason;
    if (!reason || /UNSPECIFIED/.test(reason)) return;
    draft.finish = finishOf(reason, candidate.finishMessage);
    if (call && draft.finish === "stop") throw providerError("The reply ended inside a call.");
    // A call of the provider's own that got no result is not to be sent back.
    const at = parts.findLastIndex(({ type }) => type === "provider");
    const last = parts[at]?.data as WirePart | undefined;
    if (draft.finish !== "stop" && (last?.executableCode || last?.toolCall)) parts.splice(at, 1);
  }

  // There is no last event: usage may follow the finish. A proxy that drops `alt=sse` gets the events as one array.
  return (event) => {
    if (Array.isArray(event)) event.forEach(read);
    else read(event);
    return false;
  };
}
