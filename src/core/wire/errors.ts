import { AgentError, type ErrorCode } from "../error.ts";
import { isString } from "../util/check.ts";
import { isObject } from "../util/json.ts";

/** Tried in order on the status and the body together, since an error inside a stream has only its body. */
const kinds: readonly [ErrorCode, RegExp][] = [
  ["quota", /^402|insufficient_quota|spend_limit|credit balance|PerDay/],
  ["rate-limit", /^429|rate_limit/],
  [
    "context-overflow",
    /context.(length|size|window)|prompt (is )?too long|maximum prompt length|prompt_tokens|input token count/i,
  ],
  ["auth", /^40[13]|^\D*0? .*(authentication|permission)_error|API_KEY_INVALID|Incorrect API key/],
  ["timeout", /^408/],
  ["bad-request", /^4(?!09)|^ .*invalid_(request|prompt)/],
];

/** Each provider nests its words differently. */
function wordsOf(body: unknown): string {
  if (isString(body)) return /<title>(.*?)</is.exec(body)?.[1] ?? body.replace(/<[^>]*>/g, " ");
  const inner = isObject(body) && ((body.metadata as typeof body)?.raw ?? body.error ?? body.message ?? body.detail);
  return inner ? wordsOf(inner) : JSON.stringify(body);
}

function retryAfter(headers: Headers | undefined, text: string): number | undefined {
  const after = headers?.get("retry-after") ?? /"retryDelay":"([\d.]+)s/.exec(text)?.[1];
  // Azure sends retry-after-ms: 0 beside a real retry-after.
  const ms = Number(headers?.get("retry-after-ms")) || Number(after) * 1000 || Date.parse(after ?? "") - Date.now();
  return after === "0" ? 0 : ms > 0 ? ms : undefined;
}

/** `body` is the parsed JSON, or else the text. An error inside a stream has no `response`. */
export function providerError(body: unknown, response?: Pick<Response, "status" | "headers">): AgentError {
  const text = JSON.stringify(body);
  const status = response?.status ?? /"(?:code|status_code)":(\d{3})\b/.exec(text)?.[1] ?? "";
  const code = kinds.find(([, pattern]) => pattern.test(`${status} ${text}`))?.[0] ?? "provider";
  const advice = response?.headers?.get("x-should-retry");
  const words = wordsOf(body).replace(/\s+/g, " ").trim();
  return new AgentError(code, `The provider answered ${response?.status ?? "with an error"}: ${words}`, {
    retryable: code !== "quota" && (advice ? advice === "true" : /rate|timeout|provider/.test(code)),
    httpStatus: response?.status,
    retryAfterMs: retryAfter(response?.headers, text),
  });
}

/** Providers echo keys, whole or in part, and so do the errors of some `fetch` wrappers. */
export function redacted(error: AgentError, secrets: readonly string[]): AgentError {
  const hide = (text: string): string =>
    secrets.reduce((rest, secret) => rest.replaceAll(secret, "[key]"), text).replace(/\S+\*{3}\S*/g, "[key]");
  const { cause } = error;
  const clean = hide(String(cause)) === String(cause);
  return new AgentError(error.code, hide(error.message).slice(0, 500), { ...error, cause: clean ? cause : undefined });
}
