import { createParser } from "eventsource-parser";

// Newer models on Workers AI answer as Chat Completions does. Older ones have a format of their own, which is
// rewritten here, as are the errors that the binding throws.

/** A whole reply, or one event of a stream, in Workers AI's own format. */
interface NativeReply {
  readonly response?: unknown;
  readonly tool_calls?: readonly NativeCall[];
  readonly finish_reason?: string;
  readonly usage?: { readonly completion_tokens?: number };
  readonly choices?: readonly unknown[];
}

interface NativeCall {
  readonly id?: string | null;
  readonly index?: number;
  readonly name?: string | null;
  readonly arguments?: unknown;
  readonly function?: Pick<NativeCall, "name" | "arguments">;
}

/** What a model with the native format writes at most, unless the request says otherwise. */
const DEFAULT_MAX_TOKENS = 256;
const MAX_EVENT_CHARS = 16_777_216;

/** What the binding gave, as a Chat Completions response. A model may answer whole, though a stream was asked for. */
export async function toChatResponse(output: unknown, maxTokens = DEFAULT_MAX_TOKENS): Promise<Response> {
  if (output instanceof Response) {
    // Another call on the same binding may have turned `returnRawResponse` on.
    if (!output.ok) return output;
    const whole = output.headers.get("content-type")?.includes("json");
    return toChatResponse(whole ? await output.json() : output.body, maxTokens);
  }
  if (output instanceof ReadableStream) return new Response(output.pipeThrough(eventRewriter(maxTokens)));
  return Response.json(toChatReply(output as NativeReply, "message", maxTokens) ?? output ?? {});
}

/** `undefined` for a value that is not in the native format. */
function toChatReply(native: NativeReply | undefined, key: "delta" | "message", maxTokens: number): object | undefined {
  const { response, tool_calls: calls, finish_reason: reason, usage, choices } = native ?? {};
  if (choices?.length || [response, calls, reason].every((field) => field === undefined)) return undefined;
  const tool_calls = calls
    ?.map((call) => ({ id: call.id, index: call.index, function: call.function ?? call }))
    // A stream closes each call with an empty one.
    .filter((call) => call.id || call.function.name || call.function.arguments);
  // The format gives no reason for an end, so a reply that was cut at the limit shows only in its count.
  const finish_reason = reason ?? (!choices && usage?.completion_tokens === maxTokens ? "length" : undefined);
  return { choices: [{ [key]: { content: response, tool_calls }, finish_reason }], usage };
}

function eventRewriter(maxTokens: number): TransformStream<Uint8Array, Uint8Array> {
  const decoder = new TextDecoder();
  const encoder = new TextEncoder();
  let rewritten = "";
  const parser = createParser({
    maxBufferSize: MAX_EVENT_CHARS,
    onEvent({ data }) {
      rewritten += `data: ${rewriteEvent(data, maxTokens).replaceAll("\n", " ")}\n\n`;
    },
  });
  function pass(text: string, controller: TransformStreamDefaultController<Uint8Array>): void {
    parser.feed(text);
    // A comment, where no event is whole yet, since any bytes restart the idle timeout.
    controller.enqueue(encoder.encode(rewritten || ":\n"));
    rewritten = "";
  }
  return new TransformStream({
    transform: (bytes, controller) => pass(decoder.decode(bytes, { stream: true }), controller),
    // The last event may lack its blank line.
    flush: (controller) => pass("\n\n", controller),
  });
}

/** A string, or an integer that may be too long for a double. */
const STRING_OR_LONG_INTEGER = /"[^"\\]*(?:\\.[^"\\]*)*"?|(?<![\d.eE+-])-?\d{16,}(?![\d.eE])/g;

function rewriteEvent(data: string, maxTokens: number): string {
  // Arguments may come as an object. Its long integers cross the rewrite as marked strings, and so keep their digits.
  const mark = crypto.randomUUID();
  const marked = data.replace(STRING_OR_LONG_INTEGER, (token) => (token[0] === '"' ? token : `"${mark}${token}"`));
  try {
    const reply = toChatReply(JSON.parse(marked), "delta", maxTokens);
    if (!reply) return data;
    return JSON.stringify(reply).replace(new RegExp(`"${mark}(-?\\d+)"`, "g"), "$1");
  } catch {
    // The adapter reads `[DONE]`, and reports what is no JSON.
    return data;
  }
}

/** The HTTP status of each of Workers AI's error codes, from Cloudflare's list of errors. */
const codesByStatus = {
  400: [3003, 3039, 5004, 5005, 5006, 5007, 5019],
  403: [3023, 3041, 5016, 5018],
  404: [3042],
  408: [3007, 3008],
  413: [3006],
  429: [3036, 3040],
};
const DAILY_ALLOWANCE_USED = 3036;
/** AI Gateway's guardrails blocked the prompt, or the reply. */
const BLOCKED = [2016, 2017];

/** The response for an error of the binding, whose message has a code. Any other error is thrown again. */
export function errorResponse(error: unknown): Response {
  const message = String((error as Error | undefined)?.message);
  const code = Number(
    /(?<="code": ?)\d{4}\b|\b\d{4}(?=:)/.exec(message)?.[0] ?? (error as { code?: unknown } | undefined)?.code,
  );
  if (!(code >= 1000)) throw error;
  if (BLOCKED.includes(code)) return Response.json({ choices: [{ message: {}, finish_reason: "content_filter" }] });
  const listed = Object.entries(codesByStatus).find(([, codes]) => codes.includes(code))?.[0];
  const status = Number(listed ?? (/bad ?(input|request)|invalid input/i.test(message) ? 400 : 500));
  const type = code === DAILY_ALLOWANCE_USED ? "insufficient_quota" : undefined;
  return Response.json({ error: { message, type } }, { status });
}
