import { agentError } from "./errors.ts";

const MAX_TEXT_LENGTH = 300;

const byStatus: Readonly<Record<number, readonly [code: string, message: string] | undefined>> = {
  401: ["unauthorized", "You need to sign in."],
  403: ["forbidden", "You do not have access to this conversation."],
  413: ["too-large", "This is too large to send."],
  429: ["busy", "Too many requests. Try again later."],
};

/** The error for a reply that is no success. A host's `authorize`, or a proxy, may have sent any body. */
export async function refusalOf(response: Response, base: string): Promise<Error> {
  const { status, headers } = response;
  const text = await response.text().catch(() => "");
  const isPlain = /^text\/plain/.test(headers.get("content-type") ?? "") && text.length <= MAX_TEXT_LENGTH;
  const body = parse(text);
  const known = byStatus[status];
  const reason = body ? [body.error?.message, body.error, body.message] : [known && isPlain && text.trim()];
  const retryAfter = headers.get("retry-after");
  return agentError(
    firstText(body?.error?.code, known?.[0], "network"),
    firstText(
      ...reason,
      known?.[1],
      status >= 500 && `The server is not available (HTTP ${status}). Try again.`,
      status !== 404 && status >= 400 && isPlain && text.trim(),
      `${base} gave HTTP ${status} and no chat. Check the url.`,
    ),
    {
      httpStatus: status,
      retryable: status >= 500 || status === 429,
      // It is a number of seconds, or a date.
      retryAt: retryAfter ? Date.now() + Number(retryAfter) * 1000 || Date.parse(retryAfter) : undefined,
    },
  );
}

function parse(text: string): { error?: { code?: unknown; message?: unknown }; message?: unknown } | undefined {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}

function firstText(...candidates: unknown[]): string {
  return candidates.find((each) => each && typeof each === "string") as string;
}
