import { blocksOf, checkAnthropic, isCustomTool, ofType, signatureOf } from "./anthropic-rules.ts";
import {
  halves,
  type Incoming,
  namedEvent,
  type Protocol,
  type Rendered,
  type Reply,
  textIn,
  type Wire,
} from "./protocol.ts";
import { parseObject, refuse } from "./rules.ts";
import type { FakeMessage } from "./types.ts";

const errorTypes: Readonly<Record<number, string>> = {
  401: "authentication_error",
  402: "billing_error",
  403: "permission_error",
  404: "not_found_error",
  413: "request_too_large",
  429: "rate_limit_error",
  529: "overloaded_error",
};

const stopReasons = { stop: "end_turn", "tool-calls": "tool_use", length: "max_tokens", refusal: "refusal" };

export const anthropic: Protocol = {
  name: "anthropic",
  streams: ({ body }) => body.stream === true,
  check: checkAnthropic,
  render,

  authorize({ headers }, key) {
    if (headers["x-api-key"] === key || headers.authorization === `Bearer ${key}`) return;
    refuse("invalid x-api-key", { status: 401, headers: { "x-should-retry": "false" } });
  },

  errorBody({ status, message, code }) {
    const type = errorTypes[status] ?? (status >= 500 ? "api_error" : "invalid_request_error");
    const named = code?.endsWith("_error") ? { type: code } : code && { details: { error_code: code } };
    return { type: "error", error: { type, message, ...named }, request_id: "req_fake" };
  },

  read: ({ system, messages, tools }) => ({
    messages: [...(system?.length ? [{ role: "system", text: textIn(system) }] : []), ...messages.flatMap(readMessage)],
    tools: (tools ?? []).filter(isCustomTool).map((tool: Wire) => tool.name),
  }),
};

function readMessage({ role, content }: Wire): FakeMessage[] {
  const calls = ofType("tool_use", content).map(({ id, name, input }) => ({ id, name, input }));
  const results = ofType("tool_result", content).map(
    (result): FakeMessage => ({ role: "tool", text: textIn(result.content), callId: result.tool_use_id }),
  );
  if (results.length === blocksOf(content).length) return results;
  return [...results, { role, text: textIn(content), ...(calls.length > 0 && { calls }) }];
}

/** A content block, the fields that differ when it opens, and the deltas that fill it. */
type Output = { block: Wire; opening: Wire; deltas: Wire[] };

function outputsOf(reply: Reply, body: Wire): Output[] {
  const outputs: Output[] = [];
  if (reply.reasoning !== undefined) {
    const thinking = body.thinking?.display === "omitted" ? "" : reply.reasoning;
    const signature = signatureOf(thinking, body, body.messages.length);
    outputs.push({
      block: { type: "thinking", thinking, signature },
      opening: { thinking: "", signature: "" },
      deltas: [
        ...halves(thinking).map((piece) => ({ type: "thinking_delta", thinking: piece })),
        { type: "signature_delta", signature },
      ],
    });
  }
  if (reply.pieces.length) {
    const deltas = reply.pieces.map((text) => ({ type: "text_delta", text }));
    outputs.push({ block: { type: "text", text: reply.text }, opening: { text: "" }, deltas });
  }
  for (const [index, { id, name, arguments: text }] of reply.calls.entries()) {
    outputs.push({
      block: { type: "tool_use", id: id ?? `toolu_${reply.seed}${index}`, name, input: parseObject(text) ?? {} },
      opening: { input: {} },
      // Empty input comes as one empty piece, never as "{}".
      deltas: ["", ...(text === "{}" ? [] : halves(text))].map((partial_json) => ({
        type: "input_json_delta",
        partial_json,
      })),
    });
  }
  return outputs;
}

function render(reply: Reply, { body }: Incoming): Rendered {
  const outputs = outputsOf(reply, body);
  const { input, output, cachedInput, cacheWrite, reasoning } = reply.usage;
  const inputUsage = {
    input_tokens: input - cachedInput - cacheWrite,
    cache_creation_input_tokens: cacheWrite,
    cache_read_input_tokens: cachedInput,
  };
  const usage = {
    ...inputUsage,
    output_tokens: output,
    ...(reasoning > 0 && { output_tokens_details: { thinking_tokens: reasoning } }),
  };
  const head = { id: `msg_${reply.seed}`, type: "message", role: "assistant", model: body.model };
  const stop = { stop_reason: stopReasons[reply.finish], stop_sequence: null };
  const started = {
    ...head,
    content: [],
    stop_reason: null,
    stop_sequence: null,
    usage: { ...inputUsage, output_tokens: 1 },
  };
  const events = [
    { type: "message_start", message: started },
    ...outputs.flatMap(({ block, opening, deltas }, index) => [
      { type: "content_block_start", index, content_block: { ...block, ...opening } },
      ...deltas.map((delta) => ({ type: "content_block_delta", index, delta })),
      { type: "content_block_stop", index },
    ]),
    { type: "ping" },
    { type: "message_delta", delta: stop, usage },
  ];
  return {
    json: { ...head, content: outputs.map(({ block }) => block), ...stop, usage },
    events: events.map(namedEvent),
    closing: [namedEvent({ type: "message_stop" })],
    overloaded: namedEvent({ type: "error", error: { type: "overloaded_error", message: "Overloaded" } }),
  };
}
