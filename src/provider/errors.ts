import { AgentError, type ErrorCode } from "../core/error.ts";
import { isString } from "../core/util/check.ts";
import { isList, isObject, parseJson } from "../core/util/json.ts";

/**
 * Tried in order on "STATUS CODES… WORDS". An error inside a stream may have no status. The rest of a body is not
 * searched, since it may echo the conversation.
 */
const kinds: readonly [ErrorCode, RegExp][] = [
  ["quota", /^402|[Ii]nsufficient(_quota| balance)|spend(_|ing )limit|credit balance|PerDay/],
  ["rate-limit", /^429|^ .*(rate_?limit|too_many_requests)/i],
  [
    "context-overflow",
    /context_length_exceeded|exceed_context|(too_many|max)_prompt|context (length|size|window|limit)|(prompt|input) (is )?too long|maximum (prompt|model) length|input token count|model token limit|range of input length/i,
  ],
  ["auth", /^40[13]|^ .*(authentication|permission)_error|API_KEY_INVALID|(invalid|incorrect).api.key/i],
  ["timeout", /^408/],
  // llama.cpp and Ollama answer 500 to an image that the model cannot take.
  ["bad-request", /^4(?!09)|^ .*(invalid_|not_found)|image input/],
];

/** Each provider nests its words differently. OpenRouter's `raw` is the body that it got from upstream. */
function wordsOf(body: unknown): string {
  if (isString(body)) {
    const start = body.slice(0, 16_384);
    return start[0] === "<" ? (/<title>([^<]+)/i.exec(start)?.[1] ?? start.replace(/<[^<>]*>/g, " ")) : start;
  }
  const { metadata, error, message, detail, param } = Object(isList(body) ? body[0] : body);
  // Xiaomi has a stock message, and gives the reason in place of a parameter's name.
  if (isString(message) && isString(param) && param.includes(" ")) return `${message}: ${param}`;
  const inner = (parseJson(metadata?.raw) ?? metadata?.raw) || (isObject(error) ? error : message || error || detail);
  return wordsOf(inner || JSON.stringify(body, (key, value) => (key === "input" ? undefined : value)));
}

function retryAfter(headers: Headers | undefined, json: string): number | undefined {
  const after = headers?.get("retry-after") ?? /"retryDelay":"([\d.]+)s/.exec(json)?.[1] ?? "";
  // Azure sends retry-after-ms: 0 beside a real retry-after.
  const ms = Number(headers?.get("retry-after-ms")) || Number(after) * 1000 || Date.parse(after) - Date.now();
  return ms > 0 ? ms : after === "0" ? 0 : undefined;
}

/** `body` is the parsed JSON, or else the text. An error inside a stream has no `response`. */
export function providerError(body: unknown, response?: Pick<Response, "status" | "headers">): AgentError {
  const json = JSON.stringify(body);
  const status = response?.status ?? /"(?:code|status|status_code)":"?([45]\d\d)\b/.exec(json)?.[1] ?? "";
  const codes = json.match(/(?<="(code|type|reason|error_code|quotaId)":")[\w-]+/g) ?? [];
  const words = wordsOf(body).replace(/\s+/g, " ").trim() || "(no text)";
  const code = kinds.find(([, pattern]) => pattern.test(`${status} ${codes} ${words}`))?.[0] ?? "provider";
  const advice = response?.headers?.get("x-should-retry");
  // A page or a redirect in place of a reply means a wrong address, which no retry mends.
  const astray = response && response.status < 400;
  const message = `The provider answered ${response?.status ?? "with an error"}${astray ? ", but with no reply (check baseURL)" : status === 404 ? " (check the model's name and baseURL)" : ""}: ${words}`;
  return new AgentError(code, message, {
    retryable: code !== "quota" && (advice ? advice === "true" : !astray && /rate|timeout|provider/.test(code)),
    httpStatus: response?.status,
    retryAfterMs: retryAfter(response?.headers, json),
  });
}

/** Providers echo keys whole, shortened or starred out. A short key, such as "x", counts only as a word by itself. */
function hide(text: string, secrets: readonly string[]): string {
  const leaks = (word: string): boolean =>
    /\w\*{3}|\*{3}\w/.test(word) ||
    secrets.some(
      (key) => word === key || (word.length > 11 && (key.includes(word) || word.includes(key.slice(0, 12).padEnd(12)))),
    );
  return secrets
    .reduce((rest, key) => (key.length > 7 ? rest.replaceAll(key, "[key]") : rest), text)
    .replace(/[\w*-]+/g, (word) => (leaks(word) ? "[key]" : word));
}

/** The errors of `fetch` wrappers may hold the whole request, and loggers print all of a cause. */
function holdsSecret(cause: unknown, secrets: readonly string[]): boolean {
  const found = new Set([cause]);
  for (const value of found) {
    if (isString(value)) {
      const text = value.replace(/\n +at .*/g, "");
      if (hide(text, secrets) !== text) return true;
    } else if (typeof value === "object" && value) {
      if (value instanceof Headers || found.size > 1000) return true;
      for (const key of [...Reflect.ownKeys(value), "message", "headers"]) found.add(Reflect.get(value, key));
    }
  }
  return false;
}

/** A short error that is safe to log. */
export function redacted(error: AgentError, secrets: readonly string[]): AgentError {
  const cause = holdsSecret(error.cause, secrets) ? undefined : error.cause;
  return new AgentError(error.code, hide(error.message, secrets).slice(0, 500).toWellFormed(), { ...error, cause });
}
