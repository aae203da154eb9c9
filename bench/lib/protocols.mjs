// The provider's side of each protocol: `events` writes a reply, and `history` reads a request back for verification.
// A history is a flat list of ["user", text], ["call", id, input] and ["result", id, text].

const data = (value) => `data: ${JSON.stringify(value)}\n\n`;
const named = (value) => `event: ${value.type}\n${data(value)}`;
const fragments = (input) => JSON.stringify(input).match(/.{1,20}/g);
const textIn = (content) => (typeof content === "string" ? content : content.map(({ text }) => text).join(""));

const chat = {
  events({ pieces = [], calls = [] }, turn) {
    const head = { id: `chatcmpl-${turn}`, object: "chat.completion.chunk", created: 1767225600, model: "model" };
    const chunk = (delta, finish_reason = null) => data({ ...head, choices: [{ index: 0, delta, finish_reason }] });
    return [
      chunk({ role: "assistant", content: "" }),
      ...pieces.map((content) => chunk({ content })),
      ...calls.flatMap(({ id, input }, index) => [
        chunk({ tool_calls: [{ index, id, type: "function", function: { name: "lookup", arguments: "" } }] }),
        ...fragments(input).map((text) => chunk({ tool_calls: [{ index, function: { arguments: text } }] })),
      ]),
      chunk({}, calls.length > 0 ? "tool_calls" : "stop"),
      data({ ...head, choices: [], usage: { prompt_tokens: 10, completion_tokens: 5, total_tokens: 15 } }),
      "data: [DONE]\n\n",
    ];
  },
  history: ({ messages }) =>
    messages.flatMap(({ role, content, tool_calls, tool_call_id }) => {
      if (role === "assistant") return tool_calls.map((call) => ["call", call.id, JSON.parse(call.function.arguments)]);
      return [role === "tool" ? ["result", tool_call_id, textIn(content)] : [role, textIn(content)]];
    }),
};

const responses = {
  events({ pieces, calls = [] }, turn) {
    const item = (output_index, whole, empty, type, deltas) => [
      { type: "response.output_item.added", output_index, item: { ...whole, ...empty } },
      ...deltas.map((delta) => ({ type, item_id: whole.id, output_index, delta })),
      { type: "response.output_item.done", output_index, item: whole },
    ];
    const output = calls.map(({ id, input }) => ({
      type: "function_call",
      id: `fc_${id}`,
      call_id: id,
      name: "lookup",
      arguments: JSON.stringify(input),
    }));
    const events = output.flatMap((whole, at) =>
      item(at, whole, { arguments: "" }, "response.function_call_arguments.delta", fragments(calls[at].input)),
    );
    if (pieces) {
      const content = [{ type: "output_text", text: pieces.join(""), annotations: [] }];
      output.push({ type: "message", id: `msg_${turn}`, role: "assistant", content });
    }
    const usage = { input_tokens: 10, output_tokens: 5 };
    return [
      { type: "response.created", response: { id: `resp_${turn}`, status: "in_progress", output: [] } },
      ...(pieces ? item(0, output[0], { content: [] }, "response.output_text.delta", pieces) : events),
      { type: "response.completed", response: { id: `resp_${turn}`, status: "completed", output, usage } },
    ].map((event, sequence_number) => named({ ...event, sequence_number }));
  },
  history: ({ input }) =>
    input.map((item) => {
      if (item.type === "function_call") return ["call", item.call_id, JSON.parse(item.arguments)];
      return item.role ? [item.role, textIn(item.content)] : ["result", item.call_id, textIn(item.output)];
    }),
};

const anthropic = {
  events({ pieces, calls = [] }, turn) {
    const block = (index, content_block, deltas) => [
      { type: "content_block_start", index, content_block },
      ...deltas.map((delta) => ({ type: "content_block_delta", index, delta })),
      { type: "content_block_stop", index },
    ];
    const textDelta = (text) => ({ type: "text_delta", text });
    const inputDelta = (partial_json) => ({ type: "input_json_delta", partial_json });
    const usage = { input_tokens: 10, output_tokens: 1 };
    return [
      { type: "message_start", message: { id: `msg_${turn}`, role: "assistant", model: "model", content: [], usage } },
      ...(pieces ? block(0, { type: "text", text: "" }, pieces.map(textDelta)) : []),
      ...calls.flatMap(({ id, input }, index) =>
        block(index, { type: "tool_use", id, name: "lookup", input: {} }, fragments(input).map(inputDelta)),
      ),
      { type: "message_delta", delta: { stop_reason: pieces ? "end_turn" : "tool_use" }, usage: { output_tokens: 5 } },
      { type: "message_stop" },
    ].map(named);
  },
  history: ({ messages }) =>
    messages.flatMap(({ role, content }) =>
      (typeof content === "string" ? [{ text: content }] : content).map((block) => {
        if (block.type === "tool_use") return ["call", block.id, block.input];
        return block.type === "tool_result" ? ["result", block.tool_use_id, textIn(block.content)] : [role, block.text];
      }),
    ),
};

const gemini = {
  // Gemini sends each call whole.
  events({ pieces = [], calls = [] }, turn) {
    const parts = [
      ...pieces.map((text) => ({ text })),
      ...calls.map(({ id, input }) => ({ functionCall: { id, name: "lookup", args: input } })),
    ];
    return parts.map((part, at) =>
      data({
        candidates: [
          { content: { role: "model", parts: [part] }, index: 0, ...(!parts[at + 1] && { finishReason: "STOP" }) },
        ],
        usageMetadata: { promptTokenCount: 10, candidatesTokenCount: at + 1, totalTokenCount: at + 11 },
        modelVersion: "model",
        responseId: `reply-${turn}`,
      }),
    );
  },
  history: ({ contents }) =>
    contents.flatMap(({ role, parts }) =>
      parts.map(({ text, functionCall: call, functionResponse: result }) => {
        if (call) return ["call", call.id, call.args];
        return result ? ["result", result.id, Object.values(result.response)[0]] : [role, text];
      }),
    ),
};

export const protocols = { chat, responses, anthropic, gemini };
