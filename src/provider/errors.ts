import { AgentError, type ErrorCode } from "../core/error.ts";
import { isString } from "../core/util/check.ts";
import { isList, isObject, parseJson } from "../core/util/json.ts";

export const MAX_ERROR_CHARS = 16_384;

// The patterns below are matched against "STATUS CODES WORDS". An error inside a stream may have no status, and then
// the text starts with a space. The rest of a body is not searched, since it may echo the conversation.

const OUT_OF_MONEY =
  /^402|[Ii]nsufficient[_ ](quota|[Bb]alance|credits)|spend(_|ing )limit|credit balance|billing_|usage_(limit_reached|not_included)|PerDay/;

/** "Too long", in the words of each server. */
const TOO_LONG = [
  // nginx, Cloudflare, Vercel, Anthropic and other limits on bytes. OpenAI and Groq, for more than a minute's tokens.
  /^413|(request|entity|payload|body).too.large|payload size exceeds/i,
  // OpenAI, DeepSeek, OpenRouter, Mistral, vLLM, SGLang, llama.cpp, Ollama, LM Studio, LiteLLM, Workers AI
  /context.?(length|window).?exceeded|exceed_context|context (length|size|window|limit|overflow)/i,
  // Anthropic, Bedrock, Ollama, Perplexity, Copilot, llama.cpp
  /(prompt|input) (is )?too (long|large to)|(too_many|max)_prompt/i,
  // xAI, vLLM, SGLang, TensorRT-LLM, Z.ai, Alibaba
  /maximum (allowed )?(prompt|model|input) length|(input|prompt) (length.{0,20} )?exceeds (the )?max|range of input length/i,
  // Gemini, Copilot, OpenAI, Moonshot, Cohere (but not Bedrock, whose "Too many tokens, please wait" is a rate limit)
  /(input|prompt) token(s exceed| count)|model token limit|total message size|too many tokens(?!.*wait)/i,
  // Groq, Cerebras, Text Generation Inference, Together, and vLLM when the prompt leaves less than no room
  /reduce the length of the messages|`inputs` (tokens|must have less)|max_tokens must be at least 1, got -/,
  // OpenAI's limits on the characters in a message, and on the count of messages
  /(content|text|output|'messages|'input)': (string|array) too long/,
];

/** The provider checked what the model wrote, and found it broken. Groq answers these with a 400. */
const MODEL_SLIP = /tool_use_failed|json_validate_failed|output_parse_failed/;

/** Matched against the codes alone. `invalid_prompt` is a safety stop only where its words say so. */
const SAFETY_CODE = /_policy\b|policy_violation|content_filter|data_inspection_failed/i;

/** The first row that matches gives the code. */
const KINDS: readonly (readonly [ErrorCode, ...RegExp[]])[] = [
  ["bad-request", MODEL_SLIP],
  ["quota", OUT_OF_MONEY],
  ["rate-limit", /^429(?!.*request too large)|^ (?!.*request too large).*(rate_?limit|too_many_requests)/i],
  ["context-overflow", ...TOO_LONG],
  ["auth", /^40[13]|^ .*(authentication|permission)_error|API_KEY_INVALID|(invalid|incorrect).api.key/i],
  ["timeout", /^408/],
  // llama.cpp and Ollama answer 500 to an image that the model cannot take.
  ["bad-request", /^4(?!09)|^ .*(invalid_|not_found)|^ \S*(image|unsupported_|data_residency)|image input/],
];

const RETRYABLE: readonly ErrorCode[] = ["rate-limit", "timeout", "provider"];

/** Each provider nests its words differently. OpenRouter's `raw` is the body that it got from upstream. */
function wordsOf(body: unknown): string {
  if (isString(body)) {
    const start = body.slice(0, MAX_ERROR_CHARS);
    const isHtml = start.startsWith("<");
    return isHtml ? (/<title>([^<]+)/i.exec(start)?.[1] ?? start.replace(/<[^<>]*>/g, " ")) : start;
  }
  const { metadata, error, errors, message, detail, param, code } = Object(isList(body) ? body[0] : body);
  if (isString(message) && isString(param) && !message.includes(param)) {
    // Xiaomi has a stock message, and gives the reason in place of a parameter's name.
    if (param.includes(" ") || /^(unsupported|unknown)_/.test(code)) return `${message}: ${param}`;
  }
  const upstream = parseJson(metadata?.raw) ?? metadata?.raw;
  const inner = upstream || (isObject(error) ? error : message || error || detail || errors?.[0]);
  // A validation error repeats the request under `input`.
  return wordsOf(inner || JSON.stringify(body, (key, value) => (key === "input" ? undefined : value)));
}

function retryAfter(headers: Headers | undefined, json: string): number | undefined {
  const after = headers?.get("retry-after") ?? /"retryDelay":"([\d.]+)s/.exec(json)?.[1] ?? "";
  // Azure sends retry-after-ms: 0 beside a real retry-after.
  const ms = Number(headers?.get("retry-after-ms")) || Number(after) * 1000 || Date.parse(after) - Date.now();
  if (ms > 0) return ms;
  return after === "0" ? 0 : undefined;
}

/** What the status suggests that the user should check. */
function hintFor(status: number | undefined): string {
  if (status === undefined) return "with an error";
  if (status < 400) return `${status}, but with no reply (check baseURL)`;
  return status === 404 ? "404 (check the model's name and baseURL)" : String(status);
}

/**
 * Makes an `AgentError` of a provider's error, with the right `code`, `retryable` and `retryAfterMs`. `body` is the
 * parsed JSON, or else the text. An error inside a stream has no `response`.
 *
 * @example
 * if (event.kind === "failure") throw providerError({ status: event.status, message: event.why });
 */
export function providerError(
  body: unknown,
  response?: { readonly status: number; readonly headers?: Headers },
): AgentError {
  const json = JSON.stringify(body) ?? "";
  const status = response?.status ?? /"(?:code|status|status_code)":"?([45]\d\d)\b/.exec(json)?.[1] ?? "";
  const codes = String(json.match(/(?<="(code|type|reason|error_code|quotaId)":")[\w-]+/g) ?? []);
  const words =
    wordsOf(body ?? "")
      .replace(/\s+/g, " ")
      .trim() || "(no text)";
  const message = `The provider answered ${hintFor(response?.status)}: ${words}`;
  const httpStatus = response?.status;
  if (SAFETY_CODE.test(codes) || (codes.includes("invalid_prompt") && /flagged|policy|safety/.test(words)))
    return new AgentError("bad-request", message, { httpStatus, refused: true });

  const summary = `${status} ${codes} ${words}`;
  const code = KINDS.find(([, ...patterns]) => patterns.some((pattern) => pattern.test(summary)))?.[0] ?? "provider";
  if (MODEL_SLIP.test(codes)) return new AgentError(code, message, { httpStatus, retryable: true, retryAfterMs: 0 });
  // A page or a redirect in place of a reply means a wrong address, which no retry mends.
  const wrongAddress = response !== undefined && response.status < 400;
  const advice = response?.headers?.get("x-should-retry");
  const retryable = code !== "quota" && (advice ? advice === "true" : !wrongAddress && RETRYABLE.includes(code));
  return new AgentError(code, message, { httpStatus, retryable, retryAfterMs: retryAfter(response?.headers, json) });
}

export function tooLarge(what: string, limit: number, unit = "characters"): AgentError {
  return new AgentError("provider", `${what} is over the limit of ${limit} ${unit}.`);
}

export function cutOff(): AgentError {
  return new AgentError("network", "The reply was cut off before its end.");
}
