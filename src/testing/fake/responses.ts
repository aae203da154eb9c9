import { seal } from "./hash.ts";
import { openai, overloaded } from "./openai.ts";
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
import { checkResponses, functionsOf, itemsOf } from "./responses-rules.ts";
import type { FakeMessage } from "./types.ts";

export const responses: Protocol = {
  ...openai,
  name: "responses",
  streams: ({ body }) => body.stream === true,
  check: checkResponses,
  render,
  read: (body) => ({
    messages: readItems([
      ...(body.instructions ? [{ role: "system", content: body.instructions }] : []),
      ...itemsOf(body),
    ]),
    tools: functionsOf(body).map((tool) => tool.name),
  }),
};

function readItems(items: Wire[]): FakeMessage[] {
  const messages: FakeMessage[] = [];
  for (const item of items) {
    if (item.type === "function_call") {
      const turn = messages.at(-1)?.role === "assistant" ? messages.pop() : undefined;
      const call = { id: item.call_id, name: item.name, input: JSON.parse(item.arguments) };
      messages.push({ role: "assistant", text: turn?.text ?? "", calls: [...(turn?.calls ?? []), call] });
    } else if (item.type === "function_call_output") {
      messages.push({ role: "tool", text: textIn(item.output), callId: item.call_id });
    } else if (item.role) {
      messages.push({ role: item.role === "developer" ? "system" : item.role, text: textIn(item.content) });
    }
  }
  return messages;
}

/** An output item, the fields that differ while it is still open, and the events that fill it. */
type Output = { item: Wire; opening: Wire; events: Wire[] };

function reasoningOutput(text: string, seed: string): Output {
  const part = { type: "summary_text", text };
  const events = [
    { type: "reasoning_summary_part.added", part: { ...part, text: "" } },
    ...halves(text).map((delta) => ({ type: "reasoning_summary_text.delta", delta })),
    { type: "reasoning_summary_text.done", text },
    { type: "reasoning_summary_part.done", part },
  ];
  return {
    item: {
      id: `rs_${seed}`,
      type: "reasoning",
      summary: text ? [part] : [],
      encrypted_content: seal("responses", seed),
    },
    // As on the real API, the encrypted content that opens the item is not the one to send back.
    opening: { summary: [], encrypted_content: seed },
    events: text ? events.map((event) => ({ ...event, summary_index: 0 })) : [],
  };
}

function messageOutput({ text, pieces, finish }: Reply, id: string): Output {
  const [type, field] = finish === "refusal" ? ["refusal", "refusal"] : ["output_text", "text"];
  const part = { type, [field]: text, ...(type === "output_text" && { annotations: [] }) };
  const events = [
    { type: "content_part.added", part: { ...part, [field]: "" } },
    ...pieces.map((delta) => ({ type: `${type}.delta`, delta })),
    { type: `${type}.done`, [field]: text },
    { type: "content_part.done", part },
  ];
  return {
    item: { id, type: "message", status: "completed", role: "assistant", content: [part] },
    opening: { status: "in_progress", content: [] },
    events: events.map((event) => ({ ...event, content_index: 0 })),
  };
}

function outputsOf(reply: Reply): Output[] {
  const { seed, reasoning, calls } = reply;
  const stem = reasoning === undefined ? seed : `${seed}r`;
  const callOutputs = calls.map(({ id, name, arguments: text }, index) => ({
    item: {
      id: `fc_${stem}${index}`,
      type: "function_call",
      status: reply.finish === "length" && index === calls.length - 1 ? "incomplete" : "completed",
      call_id: id ?? `call_${seed}${index}`,
      name,
      arguments: text,
    },
    opening: { status: "in_progress", arguments: "" },
    events: [
      ...halves(text).map((delta) => ({ type: "function_call_arguments.delta", delta })),
      { type: "function_call_arguments.done", name, arguments: text },
    ],
  }));
  return [
    ...(reasoning === undefined ? [] : [reasoningOutput(reasoning, seed)]),
    ...(reply.pieces.length ? [messageOutput(reply, `msg_${stem}0`)] : []),
    ...callOutputs,
  ];
}

function render(reply: Reply, { body }: Incoming): Rendered {
  const { finish, usage } = reply;
  const outputs = outputsOf(reply);
  const filtered = finish === "refusal" && !reply.text;
  const reason = finish === "length" ? "max_output_tokens" : filtered ? "content_filter" : undefined;
  const head = { id: `resp_${reply.seed}`, object: "response", created_at: 1767225600, model: body.model, error: null };
  const started = { ...head, status: "in_progress", incomplete_details: null, output: [], usage: null };
  const response = {
    ...head,
    status: reason ? "incomplete" : "completed",
    incomplete_details: reason ? { reason } : null,
    output: outputs.map(({ item }) => item),
    usage: {
      input_tokens: usage.input,
      input_tokens_details: { cached_tokens: usage.cachedInput, cache_write_tokens: usage.cacheWrite },
      output_tokens: usage.output,
      output_tokens_details: { reasoning_tokens: usage.reasoning },
      total_tokens: usage.input + usage.output,
    },
  };
  const events: Wire[] = [
    { type: "created", response: started },
    { type: "in_progress", response: started },
    ...outputs.flatMap(({ item, opening, events }, output_index) => [
      { type: "output_item.added", output_index, item: { ...item, ...opening } },
      ...events.map((event) => ({ ...event, output_index, item_id: item.id })),
      { type: "output_item.done", output_index, item },
    ]),
    { type: response.status, response },
  ];
  const lines = events.map((event, index) =>
    namedEvent({ ...event, type: `response.${event.type}`, sequence_number: index }),
  );
  return {
    json: response,
    events: lines.slice(0, -1),
    closing: lines.slice(-1),
    overloaded: namedEvent({ type: "error", sequence_number: lines.length, error: overloaded }),
  };
}
