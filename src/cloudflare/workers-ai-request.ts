// How the binding's inputs differ from a Chat Completions request, by Cloudflare's own `workers-ai-provider` package.

interface ChatMessage {
  readonly tool_calls?: readonly { readonly id: string; readonly function: { readonly name: string } }[];
  readonly tool_call_id?: string;
  readonly reasoning_content?: string;
}

interface ChatRequest {
  readonly model?: string;
  readonly messages: readonly ChatMessage[];
  readonly stream_options?: object;
  readonly max_tokens?: number;
  readonly reasoning_effort?: string | null;
  readonly response_format?: { readonly json_schema?: { readonly schema?: object } };
}

/** The binding's inputs for the body of a Chat Completions request. */
export function toInputs(body: string): ChatRequest {
  const { model: _model, stream_options: _options, messages, ...fields }: ChatRequest = JSON.parse(body);
  const schema = fields.response_format?.json_schema?.schema;
  return {
    ...fields,
    ...(schema && { response_format: { ...fields.response_format, json_schema: schema } }),
    ...(fields.reasoning_effort === "none" && { reasoning_effort: null }),
    messages: toMessages(messages),
  };
}

function toMessages(messages: readonly ChatMessage[]): ChatMessage[] {
  const toolNames = new Map<string | undefined, string>();
  return messages.map(({ reasoning_content: reasoning, ...message }) => {
    for (const call of message.tool_calls ?? []) toolNames.set(call.id, call.function.name);
    const name = toolNames.get(message.tool_call_id);
    return { ...message, ...(name && { name }), ...(reasoning && { reasoning }) };
  });
}
