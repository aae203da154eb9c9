import { configError } from "../core/error.ts";
import { toMessages } from "../core/messages/read.ts";
import { notes } from "../core/messages/results.ts";
import type { Json, Message, ToolStatus } from "../core/types/messages.ts";
import { aList, aString, assertValid, isString, oneOf } from "../core/util/check.ts";
import { newId } from "../core/util/id.ts";
import { isList, isObject, isShallow, parseJson } from "../core/util/json.ts";
import type { OpenAIMessageInput, OpenAIPart } from "./messages.ts";

function toPart(part: OpenAIPart, where: string): object {
  switch (part?.type) {
    case "text":
      return { type: "text", text: part.text };
    case "refusal":
      return { type: "text", text: part.refusal };
    case "image_url": {
      const url = part.image_url?.url ?? part.image_url;
      assertValid(`${where}.image_url.url`, url, aString);
      // A remote image need not name its type. Providers go by the bytes that they fetch.
      const named = /^data:|^[^?#]*\.(png|gif|webp)($|[?#])/i.test(url);
      return { type: "file", url, mediaType: named ? undefined : "image/jpeg" };
    }
    case "input_audio": {
      const { data, format } = part.input_audio ?? {};
      assertValid(`${where}.input_audio.data`, data, aString);
      return { type: "file", url: `data:audio/${format === "mp3" ? "mpeg" : format};base64,${data}` };
    }
    case "file": {
      const { file_data: data, filename: name } = part.file ?? {};
      if (!isString(data)) throw configError(`${where} is a file that only OpenAI holds. Give its "file_data".`);
      return { type: "file", name, url: data.startsWith("data:") ? data : `data:application/pdf;base64,${data}` };
    }
    default:
      throw configError(`${where}.type must be one of text, refusal, image_url, input_audio, file.`);
  }
}

function contentOf({ content }: OpenAIMessageInput, where: string): object[] {
  if (content == null || isString(content)) return content ? [{ type: "text", text: content }] : [];
  assertValid(`${where}.content`, content, ["a string, null or an array of parts", isList]);
  return content.map((part, at) => toPart(part, `${where}.content[${at}]`));
}

/** Arguments that are no JSON stay as the text that the model wrote. */
function inputOf(text: unknown): Json {
  if (!isString(text)) return (text ?? {}) as Json;
  const input = parseJson(text);
  return input !== undefined && isShallow(input) ? input : text.trim() || {};
}

function callsIn({ tool_calls, function_call }: OpenAIMessageInput, where: string) {
  assertValid(`${where}.tool_calls`, tool_calls ?? [], aList);
  const calls = [...(tool_calls ?? []), ...(function_call ? [{ id: newId(), function: function_call }] : [])];
  return calls.map((call: NonNullable<typeof tool_calls>[number], at) => {
    const name = (call?.function ?? call?.custom)?.name as string;
    assertValid(`${where}.tool_calls[${at}].function.name`, name, aString);
    return { type: "tool-call", id: call.id, name, input: call.custom?.input ?? inputOf(call.function?.arguments) };
  });
}

/** The format has no status, so isolane's own notes tell it. Read as `ok`, a denied handoff would take place. */
function statusOf(content: unknown): ToolStatus {
  const note = isString(content) ? content.replace(/^\[approved with this input instead: .*\n/, "") : "";
  if (content === notes.pending) return "pending";
  // What it needs in order to go on, a sub-agent's history or an edited input, is lost.
  if (/^\[pending: (this tool call|the sub-agent) is waiting/.test(note)) return "abandoned";
  return (/^\[(error|timeout|interrupted|abandoned|denied): /.exec(note)?.[1] as ToolStatus | undefined) ?? "ok";
}

const aRole = /* @__PURE__ */ oneOf("system", "developer", "user", "assistant", "tool", "function");

/** Chat Completions messages as a history, one for one. What it cannot read rightly, it refuses. */
export function fromOpenAI(messages: readonly OpenAIMessageInput[]): Message[] {
  assertValid("messages", messages, aList);
  const names = new Map<string | undefined, string>();
  /** A legacy result names its function, and has no id. */
  const legacyIds = new Map<string | undefined, string>();

  function reply(message: OpenAIMessageInput, content: object[], where: string): object {
    const { name, refusal, audio, annotations, reasoning_content: thought } = message;
    if (audio && !audio.transcript && content.length === 0)
      throw configError(`${where} is audio that only OpenAI holds. Give its transcript as "content".`);
    assertValid(`${where}.annotations`, annotations ?? [], [
      "an array of objects",
      (all) => isList(all) && all.every(isObject),
    ]);
    const calls = callsIn(message, where);
    for (const call of calls) names.set(call.id, call.name);
    if (message.function_call) legacyIds.set(message.function_call.name, calls.at(-1)?.id as string);
    const refused = refusal || (isList(message.content) && message.content.some(({ type }) => type === "refusal"));
    const spoken = content.length === 0 && audio?.transcript;
    return {
      role: "assistant",
      name,
      finish: refused ? "refusal" : undefined,
      content: [
        ...(thought ? [{ type: "reasoning", text: thought }] : []),
        ...content,
        ...[refusal, spoken].filter(Boolean),
        ...(annotations ?? []).flatMap(({ url_citation: cited }) =>
          cited ? { type: "source", url: cited.url, title: cited.title } : [],
        ),
        ...calls,
      ],
    };
  }

  const converted = Array.from(messages, (message, at) => {
    const where = `messages[${at}]`;
    assertValid(`${where}.role`, isObject(message as unknown) ? message.role : undefined, aRole);
    const { role, name } = message;
    const content = contentOf(message, where);
    if (role === "assistant") return reply(message, content, where);
    if (role !== "tool" && role !== "function") return { role: role === "user" ? role : "system", name, content };
    if (role === "tool") assertValid(`${where}.tool_call_id`, message.tool_call_id, aString);
    const callId = role === "tool" ? message.tool_call_id : legacyIds.get(name);
    if (callId === undefined) throw configError(`${where} answers no "function_call". Convert the two together.`);
    return { role: "tool", callId, name: names.get(callId) ?? name ?? "", status: statusOf(message.content), content };
  });
  return toMessages(converted, "messages");
}
