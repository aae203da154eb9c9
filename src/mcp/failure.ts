import { ProtocolError, SdkError, SdkHttpError } from "@modelcontextprotocol/client";
import { AgentError } from "../core/index.ts";

/** What a server did wrong, in words that need no redaction, and that a retry would not change. */
export function serverError(words: string): AgentError {
  return new AgentError("mcp", words);
}

/** The words of anything that can be thrown. */
export function messageOf(thrown: unknown): string {
  return String((thrown as Error | undefined)?.message || thrown);
}

export function statusOf(error: unknown): number | undefined {
  return error instanceof SdkHttpError ? error.status : undefined;
}

/** The error and its causes, outermost first. */
function causesOf(error: unknown): Error[] {
  const chain: Error[] = [];
  for (let each = error; each instanceof Error && !chain.includes(each); each = each.cause) chain.push(each);
  return chain;
}

/** The runtime's name for a network failure, such as ECONNREFUSED, which Node keeps in the cause of "fetch failed". */
function networkCodeOf(error: unknown): string | undefined {
  return causesOf(error)
    .filter((each) => !(each instanceof SdkError || each instanceof AgentError))
    .map((each) => (each as { code?: unknown }).code)
    .findLast((code): code is string => typeof code === "string" && /^[A-Z]\w{1,63}$/.test(code));
}

/** Only words are kept of the SDK's errors, whose other fields hold bodies that may echo a token. */
export function reasonOf(error: unknown, redact: (text: string) => string): string {
  if (error instanceof AgentError) return error.message;
  const status = statusOf(error);
  if (status === 401 || status === 403)
    return `it refused the credentials (HTTP ${status}). Check "token" and "headers"`;
  if (status !== undefined && status < 400) return `it redirects elsewhere, which is not followed. Use the final "url"`;
  // Cut after the redaction, or half of a token could stay.
  const words = redact(messageOf(error)).replace(/\s+/g, " ").slice(0, 500);
  if (status) return `it answered HTTP ${status} (${words})`;
  const code = networkCodeOf(error);
  return code && !words.includes(code) ? `${words} (${redact(code)})` : words;
}

/** Whether a failed `tools/call` is known to have been turned away before its tool began. */
export function wasRefused(error: unknown): boolean {
  const status = statusOf(error);
  // A gateway gives 408 and 499 for a request that it has passed on, and a 303 follows work that is done.
  if (status) return status >= 400 && status < 500 && status !== 408 && status !== 499;
  return (
    error instanceof AgentError || (error instanceof ProtocolError && [-32700, -32600, -32601].includes(error.code))
  );
}

/** For a server that could not be reached or listed. Faults in the user's own options keep their code. */
export function connectError(label: string, error: unknown, redact: (text: string) => string): AgentError {
  for (const cause of causesOf(error)) {
    if (cause instanceof AgentError && cause.code !== "mcp") return cause;
  }
  const httpStatus = statusOf(error);
  const isPermanent =
    error instanceof AgentError || (httpStatus !== undefined && httpStatus < 500 && httpStatus !== 429);
  // The SDK's first request is its probe, so that is what it blames when the server is simply down.
  const reason = reasonOf(error, redact)
    .replace(/^Version negotiation probe failed/, "connecting failed")
    .replace(/\.$/, "");
  const message = `Cannot use the MCP server ${label}: ${reason}.`;
  return new AgentError("mcp", message, { httpStatus, retryable: !isPermanent });
}
