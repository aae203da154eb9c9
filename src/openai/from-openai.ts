import { AgentError, type Message } from "../core/index.ts";
import { assertValid, rules } from "../extension/index.ts";
import { parseArguments, toMessages } from "../provider/index.ts";
import type { OpenAIMessageInput, OpenAIPart } from "./messages.ts";
import { readStatus } from "./result-status.ts";

/** The calls so far, for the results that follow them. */
interface Calls {
  readonly namesById: Map<string | undefined, string>;
  /** A legacy result names its function, and has no id. */
  readonly legacyIdsByName: Map<string | undefined, string>;
}

function toPart(part: OpenAIPart, where: string): object {
  switch (part?.type) {
    case "text":
      return { type: "text", text: part.text };
    case "refusal":
      return { type: "text", text: part.refusal };
    case "image_url": {
      const url = part.image_url?.url ?? part.image_url;
      assertValid(`${where}.image_url.url`, url, rules.string);
      // A remote image need not name its type. Providers go by the bytes that they fetch.
      const named = /^data:|^[^?#]*\.(png|gif|webp)($|[?#])/i.test(url);
      return { type: "file", url, mediaType: named ? undefined : "image/jpeg" };
    }
    case "input_audio": {
      const { data, format } = part.input_audio ?? {};
      assertValid(`${where}.input_audio.data`, data, rules.string);
      return { type: "file", url: `data:audio/${format === "mp3" ? "mpeg" : format};base64,${data}` };
    }
    case "file": {
      const { file_data: data, filename: name } = part.file ?? {};
      if (typeof data !== "string")
        throw new AgentError("config", `${where} is a file that only OpenAI holds. Give its "file_data".`);
      return { type: "file", name, url: data.startsWith("data:") ? data : `data:application/pdf;base64,${data}` };
    }
    default:
      throw new AgentError("config", `${where}.type must be one of text, refusal, image_url, input_audio, file.`);
  }
}

function contentOf({ content }: OpenAIMessageInput, where: string): object[] {
  if (content == null || typeof content === "string") return content ? [{ type: "text", text: content }] : [];
  assertValid(`${where}.content`, content, ["a string, null or an array of parts", Array.isArray]);
  return content.map((part, at) => toPart(part, `${where}.content[${at}]`));
}

/** A legacy call has no id, so it is given one. */
function callsIn({ tool_calls, function_call }: OpenAIMessageInput, where: string) {
  assertValid(`${where}.tool_calls`, tool_calls ?? [], rules.array);
  const calls = [...(tool_calls ?? [])];
  if (function_call) calls.push({ id: crypto.getRandomValues(new Uint32Array(3)).join("-"), function: function_call });
  return calls.map((call, at) => {
    const name = (call?.function ?? call?.custom)?.name as string;
    assertValid(`${where}.tool_calls[${at}].function.name`, name, rules.string);
    const text: unknown = call.function?.arguments;
    const input = call.custom?.input ?? (typeof text === "string" ? parseArguments(text) : (text ?? {}));
    return { type: "tool-call", id: call.id, name, input };
  });
}

function toReply(message: OpenAIMessageInput, where: string, known: Calls): object {
  const { name, refusal, audio, annotations, reasoning_content: reasoning } = message;
  const content = contentOf(message, where);
  if (audio && !audio.transcript && content.length === 0)
    throw new AgentError("config", `${where} is audio that only OpenAI holds. Give its transcript as "content".`);
  assertValid(`${where}.annotations`, annotations ?? [], [
    "an array of objects",
    (all) => Array.isArray(all) && all.every((each) => typeof each === "object" && each !== null),
  ]);
  const calls = callsIn(message, where);
  for (const call of calls) known.namesById.set(call.id, call.name);
  if (message.function_call) known.legacyIdsByName.set(message.function_call.name, calls.at(-1)?.id as string);
  const refused = refusal || (Array.isArray(message.content) && message.content.some(({ type }) => type === "refusal"));
  const transcript = content.length === 0 && audio?.transcript;
  return {
    role: "assistant",
    name,
    finish: refused ? "refusal" : undefined,
    content: [
      ...(reasoning ? [{ type: "reasoning", text: reasoning }] : []),
      ...content,
      ...[refusal, transcript].filter(Boolean),
      ...(annotations ?? []).flatMap(({ url_citation: cited }) =>
        cited ? { type: "source", url: cited.url, title: cited.title } : [],
      ),
      ...calls,
    ],
  };
}

function toResult(message: OpenAIMessageInput, where: string, known: Calls): object {
  const { role, name, content } = message;
  if (role === "tool") assertValid(`${where}.tool_call_id`, message.tool_call_id, rules.string);
  const callId = role === "tool" ? message.tool_call_id : known.legacyIdsByName.get(name);
  if (callId === undefined)
    throw new AgentError("config", `${where} answers no "function_call". Convert the two together.`);
  const { status, text } = typeof content === "string" ? readStatus(content) : { status: "ok", text: content };
  const parts = contentOf({ role, content: text }, where);
  return { role: "tool", callId, name: known.namesById.get(callId) ?? name ?? "", status, content: parts };
}

/**
 * Chat Completions messages as a history, one for one. What it cannot read rightly, it refuses.
 *
 * @example
 * await assistant.run("And tomorrow?", { history: fromOpenAI(storedMessages) });
 */
export function fromOpenAI(messages: readonly OpenAIMessageInput[]): Message[] {
  assertValid("messages", messages, rules.array);
  const aRole = rules.oneOf("system", "developer", "user", "assistant", "tool", "function");
  const known: Calls = { namesById: new Map(), legacyIdsByName: new Map() };
  const converted = Array.from(messages, (message, at) => {
    const where = `messages[${at}]`;
    assertValid(`${where}.role`, message?.role, aRole);
    const { role, name } = message;
    if (role === "assistant") return toReply(message, where, known);
    if (role === "tool" || role === "function") return toResult(message, where, known);
    return { role: role === "user" ? role : "system", name, content: contentOf(message, where) };
  });
  return toMessages(converted, "messages");
}
