import type { Part as WirePart } from "@google/genai";
import { callsOf } from "../core/messages/read.ts";
import type { FilePart, Message, Part, ToolMessage } from "../core/types/messages.ts";
import type { ModelRequest } from "../core/types/model.ts";
import { argumentsOf, fileNote, historyWriter, legalName, nativeOf, resultText } from "../provider/history.ts";
import { alternating, base64Of, isOpening, listed, spoken } from "../provider/turns.ts";

/** What a part keeps of the one that Gemini sent. */
export type Kept = { thoughtSignature?: string; id?: string };

/** In characters of base64. A request holds 20 MB on some of Google's endpoints. */
const MAX_INLINE = 19e6;

const readable = /^(image\/(png|jpeg|webp|hei[cf])|application\/(pdf|json)|(audio|video|text)\/[\w.+-]+)$/;

function toFile(part: FilePart): WirePart {
  const { url } = part;
  const [mimeType = ""] = part.mediaType.split(";");
  const data = base64Of(part);
  if (!readable.test(mimeType) || (data ? data.length > MAX_INLINE : url.startsWith("data:")))
    return { text: fileNote(part) };
  return data ? { inlineData: { mimeType, data } } : { fileData: { mimeType, fileUri: url } };
}

/** `recent` is Gemini 3 or later, which demands signed calls and takes files inside a result. */
export function geminiHistory(origin: string, recent: boolean): (request: ModelRequest) => string {
  const kept = (part: Part): Kept => nativeOf<Kept>(part, origin) ?? {};

  function said(message: Message): string {
    const foreign = recent && !callsOf(message).some((call) => kept(call).thoughtSignature);
    const parts = message.content.map((part): WirePart | undefined => {
      const { thoughtSignature, id } = kept(part);
      if (part.type === "text")
        return part.text || thoughtSignature ? { text: spoken(message, part.text), thoughtSignature } : undefined;
      if (part.type === "reasoning")
        return thoughtSignature ? { text: part.text, thought: true, thoughtSignature } : undefined;
      if (part.type === "file") return { ...toFile(part), thoughtSignature };
      if (part.type !== "tool-call") return nativeOf<WirePart>(part, origin);
      return {
        functionCall: { id: id === part.id ? id : undefined, name: legalName(part.name), args: argumentsOf(part) },
        thoughtSignature: foreign ? "skip_thought_signature_validator" : thoughtSignature,
      };
    });
    return listed(parts.filter(Boolean) as WirePart[]);
  }

  /** The result, and the files that cannot go inside it. */
  function toResult(message: ToolMessage, id?: string): [result: string, files: string] {
    const files = message.content.filter((part) => part.type === "file").map(toFile);
    const inside = files.filter(({ inlineData }) => recent && /png|jpeg|webp|pdf/.test(inlineData?.mimeType ?? ""));
    const text = [resultText(message), ...files.map((file) => file.text)].filter(Boolean).join("\n");
    const functionResponse: WirePart["functionResponse"] = {
      id,
      name: legalName(message.name),
      response: message.status === "ok" ? { output: text } : { error: text },
      parts: inside.length > 0 ? inside : undefined,
    };
    const loose = files.filter((file) => !file.text && !inside.includes(file));
    return [JSON.stringify({ functionResponse }), loose.length > 0 ? listed(loose) : ""];
  }

  const user = '{"role":"user","parts":[';
  const { say, end } = alternating(
    { user, tool: user, assistant: '{"role":"model","parts":[' },
    '{"text":"Continue."}',
  );
  const write = historyWriter((written, message, results) => {
    if (isOpening(written, message)) return;
    say(written, message.role === "assistant" ? "assistant" : "user", said(message));
    if (results.length === 0) return;
    // Only an id that Gemini gave goes back, and only if the run did not have to replace it.
    const echoed = new Set(callsOf(message).map((call) => kept(call).id === call.id && call.id));
    const answers = results.map((result) => toResult(result, echoed.has(result.callId) ? result.callId : undefined));
    for (const [json] of answers) say(written, "tool", json);
    // Nothing may come between a turn's results.
    for (const [, files] of answers) say(written, "user", files);
  });
  return (request) => end(write(request));
}
