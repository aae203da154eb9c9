import { checkChat, openRouterSignature } from "./chat-rules.ts";
import { hash } from "./hash.ts";
import { openai, overloaded } from "./openai.ts";
import { dataEvent, halves, type Protocol, type Reply, textIn, type Wire } from "./protocol.ts";
import type { FakeMessage } from "./types.ts";

const finishReasons = { stop: "stop", "tool-calls": "tool_calls", length: "length", refusal: "stop" };

export const chat: Protocol = {
  ...openai,
  check: checkChat,
  streams: ({ body }) => body.stream === true,

  read: (body) => ({
    messages: body.messages.map(readMessage),
    tools: (body.tools ?? []).flatMap((tool: Wire) => tool.function?.name ?? []),
  }),

  render(reply, { body, url }) {
    const mistral = url.hostname === "api.mistral.ai";
    const head = { id: `chatcmpl-${reply.seed}`, created: 1767225600, model: body.model };
    const chunk = (rest: Wire): string => dataEvent({ ...head, object: "chat.completion.chunk", ...rest });
    const choices = (delta: Wire, finish_reason: string | null = null): Wire => [{ index: 0, delta, finish_reason }];

    // A model declines in words, in a field of their own; a filter stops the reply without any.
    const textField = reply.finish === "refusal" ? "refusal" : "content";
    const finish_reason = reply.finish === "refusal" && !reply.text ? "content_filter" : finishReasons[reply.finish];
    const usage = usageOf(reply);
    const thought = reasoningOf(reply.reasoning ?? "", url.hostname);
    const calls = reply.calls.map((call, index) => ({
      id: call.id ?? (mistral ? hash(reply.seed + index, 9) : `call_${hash(reply.seed + index)}`),
      type: "function",
      function: { name: call.name, arguments: call.arguments },
    }));

    const deltas = [
      { role: "assistant", content: "" },
      ...thought.deltas,
      ...reply.pieces.map((piece) => ({ [textField]: piece })),
      ...calls.flatMap((call, index) => [
        { tool_calls: [{ index, ...call, function: { ...call.function, arguments: "" } }] },
        ...halves(call.function.arguments).map((piece) => ({
          tool_calls: [{ index, function: { arguments: piece } }],
        })),
      ]),
    ];
    const message: Wire = { role: "assistant", content: null, refusal: null, ...thought.whole };
    if (reply.text)
      message[textField] = Array.isArray(message[textField])
        ? [...message.content, { type: "text", text: reply.text }]
        : reply.text;
    if (calls.length) message.tool_calls = calls;

    return {
      json: { ...head, object: "chat.completion", choices: [{ index: 0, message, finish_reason }], usage },
      events: deltas.map((delta) => chunk({ choices: choices(delta) })),
      closing: [
        chunk({ choices: choices({}, finish_reason), ...(mistral && { usage }) }),
        ...(body.stream_options?.include_usage ? [chunk({ choices: [], usage })] : []),
        "data: [DONE]\n\n",
      ],
      overloaded: dataEvent({ error: overloaded }),
    };
  },
};

function readMessage({ role, content, tool_calls, tool_call_id }: Wire): FakeMessage {
  const calls = tool_calls?.map(({ id, function: call }: Wire) => ({
    id,
    name: call.name,
    input: JSON.parse(call.arguments),
  }));
  return {
    role: role === "developer" ? "system" : role,
    text: textIn(content),
    ...(calls && { calls }),
    ...(tool_call_id && { callId: tool_call_id }),
  };
}

/** OpenAI's own chat endpoint shows no reasoning. It gets the commonest field, so that one script serves everywhere. */
function reasoningOf(text: string, host: string): { deltas: Wire[]; whole: Wire } {
  if (!text) return { deltas: [], whole: {} };
  if (host === "openrouter.ai") {
    const details = (detail: Wire): Wire => [
      { type: "reasoning.text", format: "anthropic-claude-v1", index: 0, ...detail },
    ];
    const signature = openRouterSignature(text);
    const pieces = halves(text).map((piece) => ({ reasoning: piece, reasoning_details: details({ text: piece }) }));
    return {
      deltas: [...pieces, { reasoning_details: details({ signature }) }],
      whole: { reasoning: text, reasoning_details: details({ text, signature }) },
    };
  }
  const wrap = (piece: string): Wire => {
    if (host === "api.mistral.ai")
      return { content: [{ type: "thinking", thinking: [{ type: "text", text: piece }] }] };
    return ["api.groq.com", "api.cerebras.ai"].includes(host) ? { reasoning: piece } : { reasoning_content: piece };
  };
  return { deltas: halves(text).map(wrap), whole: wrap(text) };
}

const usageOf = ({ usage }: Reply): Wire => ({
  prompt_tokens: usage.input,
  completion_tokens: usage.output,
  total_tokens: usage.input + usage.output,
  prompt_tokens_details: { cached_tokens: usage.cachedInput, cache_write_tokens: usage.cacheWrite },
  completion_tokens_details: { reasoning_tokens: usage.reasoning },
});
