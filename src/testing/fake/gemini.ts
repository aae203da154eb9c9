import { checkGemini, declarationsOf, modelOf, needsSignatures, partsWith } from "./gemini-rules.ts";
import { seal } from "./hash.ts";
import {
  dataEvent,
  halves,
  type Incoming,
  type Protocol,
  type Rendered,
  type Reply,
  type Service,
  textIn,
  type Wire,
} from "./protocol.ts";
import { parseObject, refuse } from "./rules.ts";
import type { FakeMessage } from "./types.ts";

const statuses: Readonly<Record<number, string>> = {
  401: "UNAUTHENTICATED",
  403: "PERMISSION_DENIED",
  404: "NOT_FOUND",
  429: "RESOURCE_EXHAUSTED",
  503: "UNAVAILABLE",
  504: "DEADLINE_EXCEEDED",
};

export const google: Service = {
  name: "gemini",

  authorize({ headers, url }, key) {
    if ((headers["x-goog-api-key"] ?? url.searchParams.get("key")) === key || headers.authorization === `Bearer ${key}`)
      return;
    refuse("API key not valid. Please pass a valid API key.", { code: "API_KEY_INVALID" });
  },

  errorBody: ({ status, message, code }) => ({
    error: {
      code: status,
      message,
      status: statuses[status] ?? (status >= 500 ? "INTERNAL" : "INVALID_ARGUMENT"),
      ...(code && {
        details: [{ "@type": "type.googleapis.com/google.rpc.ErrorInfo", reason: code, domain: "googleapis.com" }],
      }),
    },
  }),
};

export const gemini: Protocol = {
  ...google,
  streams: ({ url }) => url.pathname.endsWith(":streamGenerateContent") && url.searchParams.get("alt") === "sse",
  check: checkGemini,
  render,
  read: (body) => ({
    messages: [
      ...(body.systemInstruction ? [{ role: "system", text: textIn(body.systemInstruction.parts) }] : []),
      ...body.contents.flatMap(readContent),
    ],
    tools: declarationsOf(body).map((declaration) => declaration.name),
  }),
};

function readContent(content: Wire): FakeMessage[] {
  const calls = partsWith("functionCall", content).map(({ id, name, args = {} }) => ({
    ...(id && { id }),
    name,
    input: args,
  }));
  const results = partsWith("functionResponse", content).map(({ id, response }): FakeMessage => {
    const value = response.output ?? response.error ?? response;
    return { role: "tool", text: typeof value === "string" ? value : JSON.stringify(value), ...(id && { callId: id }) };
  });
  if (results.length === content.parts.length) return results;
  const text = textIn(content.parts.filter((part: Wire) => !part.thought));
  return [
    ...results,
    { role: content.role === "model" ? "assistant" : "user", text, ...(calls.length > 0 && { calls }) },
  ];
}

function render(reply: Reply, { url }: Incoming): Rendered {
  const signed = reply.reasoning !== undefined || needsSignatures(url);
  // Calls come whole on this protocol, so one with broken arguments is never shown.
  const whole = reply.calls.flatMap(({ id, name, arguments: text }) => {
    const args = parseObject(text || "{}");
    return args ? [{ name, args, id }] : [];
  });
  const calls = whole.map((functionCall, index) => ({
    functionCall,
    ...(signed && index === 0 && { thoughtSignature: seal("gemini call", reply.seed) }),
  }));
  const signature = signed && !calls.length ? { thoughtSignature: seal("gemini text", reply.seed) } : {};
  const thought = (text: string): Wire => ({ text, thought: true });
  const usualReason = whole.length < reply.calls.length ? "MALFORMED_FUNCTION_CALL" : "STOP";
  const finishReason = reply.finish === "length" ? "MAX_TOKENS" : reply.finish === "refusal" ? "SAFETY" : usualReason;

  const response = (parts: Wire[], last = false): Wire => ({
    candidates: [{ content: { parts, role: "model" }, index: 0, ...(last && { finishReason }) }],
    usageMetadata: last ? usageOf(reply) : { promptTokenCount: reply.usage.input, totalTokenCount: reply.usage.input },
    modelVersion: modelOf(url),
    responseId: reply.seed,
  });
  const streamed = [...halves(reply.reasoning ?? "").map(thought), ...reply.pieces.map((text) => ({ text })), ...calls];
  const parts = [
    ...(reply.reasoning ? [thought(reply.reasoning)] : []),
    ...(reply.text || !calls.length ? [{ text: reply.text, ...signature }] : []),
    ...calls,
  ];
  const event = (data: Wire): string => dataEvent(data).replace(/\n\n$/, "\r\n\r\n");
  return {
    json: response(parts, true),
    events: streamed.map((part) => event(response([part]))),
    closing: [event(response([{ text: "", ...signature }], true))],
    overloaded: event({
      error: { code: 503, message: "The model is overloaded. Please try again later.", status: "UNAVAILABLE" },
    }),
  };
}

/** Gemini leaves out the counts that are zero. */
const usageOf = ({ usage }: Reply): Wire => ({
  promptTokenCount: usage.input || undefined,
  cachedContentTokenCount: usage.cachedInput || undefined,
  candidatesTokenCount: usage.output - usage.reasoning || undefined,
  thoughtsTokenCount: usage.reasoning || undefined,
  totalTokenCount: usage.input + usage.output,
});
