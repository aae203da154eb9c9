import { AgentError } from "../core/error.ts";
import type { Json } from "../core/types/messages.ts";
import { aFunction, checkOptions } from "../core/util/check.ts";
import { bodyOf, type Fetch, readSent, type Sent } from "./fake/transport.ts";

export type Exchange = {
  readonly request: {
    readonly method: string;
    readonly url: string;
    readonly headers: Readonly<Record<string, string>>;
    /** Parsed, if it was JSON. */
    readonly body: Json;
  };
  /** Absent if none came. Its body is what had been read when the reader stopped. */
  readonly response?: {
    readonly status: number;
    readonly headers: Readonly<Record<string, string>>;
    readonly body: string;
  };
  /** How the request or its body failed. */
  readonly error?: string;
  /** The caller stopped before the server did, so a replay falls silent at the same place. */
  readonly unfinished?: true;
  /** The reply began well, but the caller aborted it, or found it cut or broken. */
  readonly aborted?: true;
};

/** The requests and replies that `record` noted, as plain JSON, for `replay`. */
export type Recording = readonly Exchange[];

export type Recorder = {
  readonly fetch: Fetch;
  /** The exchanges so far, as plain JSON, in the order in which they began. Read it after the runs have ended. */
  readonly recording: Recording;
};

type Scrub = (text: string) => string;
type Capture = { sent: Sent; text: string; response?: Response; body: string; error?: string; finished?: boolean };

const removed = "[removed]";
const keptHeaders = /^(accept|content-type|anthropic-(version|beta)|openai-beta|retry-after(-ms)?|x-should-retry)$/;
const keptParameters = /^(alt|api-version|beta)$/;
const secretName = /auth|key|token|secret|password|cookie|signature|credential/i;
const secretField = /^(authorization(_?token)?|(x-)?api[-_]?key|(access|auth)_?token)$/i;

/**
 * Wraps a `fetch` and notes what passes through it, with keys removed. Replies stream on unchanged.
 *
 * @example
 * const recorder = record();
 * await agent({ model: gemini("gemini-2.5-flash", { apiKey, fetch: recorder.fetch }) }).run("Hi");
 * const saved = JSON.stringify(recorder.recording);
 */
export function record(inner: Fetch = (input, init) => fetch(input, init)): Recorder {
  const captures: Capture[] = [];
  return {
    async fetch(input, init) {
      const sent = readSent(input, init);
      const capture: Capture = { sent, text: await sent.text, body: "" };
      captures.push(capture);
      try {
        capture.response = await inner(input, withBody(init, capture.text));
      } catch (error) {
        noteFailure(capture, error);
        throw error;
      }
      return tapped(capture.response, capture);
    },
    get recording() {
      // Keys are removed from whole bodies, as one may be split between two reads.
      const scrub = scrubber(captures.flatMap(({ sent, text }) => keysIn(sent, text)));
      return captures.map((capture) => exchangeOf(capture, scrub));
    },
  };
}

/** Reading a stream uses it up, so its text goes on in its place. */
function withBody(init: RequestInit | undefined, text: string): RequestInit | undefined {
  return init?.body instanceof ReadableStream ? { ...init, body: text } : init;
}

function noteFailure(capture: Capture, error: unknown): void {
  if (capture.sent.signal?.aborted) return;
  capture.error = error instanceof Error ? error.message : String(error);
  capture.finished = true;
}

function tapped(response: Response, capture: Capture): Response {
  const reader = response.body?.getReader();
  capture.finished = !reader;
  if (!reader) return response;
  const decoder = new TextDecoder();
  let cancelled = false;
  const body = new ReadableStream<Uint8Array>(
    {
      async pull(controller) {
        const { done, value } = await reader.read().catch((error) => {
          noteFailure(capture, error);
          throw error;
        });
        if (cancelled) return;
        capture.body += decoder.decode(value, { stream: !done });
        capture.finished = done;
        if (done) controller.close();
        else controller.enqueue(value);
      },
      cancel(reason) {
        cancelled = true;
        return reader.cancel(reason);
      },
    },
    { highWaterMark: 0 },
  );
  return new Response(body, { status: response.status, statusText: response.statusText, headers: response.headers });
}

function exchangeOf({ sent, text, response, body, error, finished }: Capture, scrub: Scrub): Exchange {
  return {
    request: requestOf(sent, text, scrub),
    ...(response && {
      response: { status: response.status, headers: harmless(response.headers, scrub), body: scrub(body) },
    }),
    ...(error !== undefined && { error: scrub(error) }),
    ...(!finished && { unfinished: true }),
    ...(response?.ok && error === undefined && sent.signal?.aborted && { aborted: true }),
  };
}

function requestOf(sent: Sent, text: string, scrub: Scrub): Exchange["request"] {
  const url = urlOf(sent);
  const query = [...url.searchParams].filter(([name]) => keptParameters.test(name));
  return {
    method: sent.method,
    url: scrub(url.origin + url.pathname + (query.length ? `?${new URLSearchParams(query)}` : "")),
    headers: harmless(new Headers(sent.headers), scrub),
    body: parsed(scrub(text)),
  };
}

/** A page may fetch a relative URL. Its own origin would tie the recording to one port. */
const urlOf = (sent: Sent): URL => new URL(sent.url, "http://localhost");

function harmless(headers: Headers, scrub: Scrub): Record<string, string> {
  return Object.fromEntries(
    [...headers].filter(([name]) => keptHeaders.test(name)).map(([name, value]) => [name, scrub(value)]),
  );
}

function parsed(text: string, visit?: (key: string, value: unknown) => unknown): Json {
  try {
    return JSON.parse(text, visit);
  } catch {
    return text;
  }
}

function keysIn(sent: Sent, text: string): string[] {
  const url = urlOf(sent);
  const values = [url.username, url.password].flatMap((value) => [
    value,
    ...new URLSearchParams(`_=${value}`).values(),
  ]);
  for (const [name, value] of [...Object.entries(sent.headers), ...url.searchParams]) {
    // A key may travel under any name. But under a plain one, a short value or a phrase is more likely a mere label.
    const keyLike = /^(Bearer )?(?=\S*\d)\S{20,}$/.test(value) && !keptHeaders.test(name) && !keptParameters.test(name);
    if (secretName.test(name) || keyLike) values.push(value);
  }
  parsed(text, (key, value) => {
    if (secretField.test(key) && typeof value === "string") values.push(value);
    return value;
  });
  // Stand-ins such as "test" or "ollama" are no secret, and removing them would garble the conversation.
  return values.map((value) => value.replace(/^(Bearer|Basic) +/i, "")).filter((value) => value.length >= 8);
}

function scrubber(keys: readonly string[]): Scrub {
  const secrets = [...new Set(keys)];
  const spellings = secrets.flatMap((secret) => {
    const inJson = JSON.stringify(secret).slice(1, -1);
    return [inJson, inJson.replaceAll("/", "\\/"), secret, encodeURIComponent(secret.toWellFormed())];
  });
  spellings.sort((a, b) => b.length - a.length);
  // OpenAI's refusal shows both ends of a key, with stars between them.
  const unmask = (masked: string, start: string, end: string): string =>
    secrets.some((secret) => secret.startsWith(start) && secret.endsWith(end)) ? removed : masked;
  return (dirty) =>
    spellings
      .reduce((clean, secret) => clean.replaceAll(secret, removed), dirty)
      .replace(/(?<![\w-])([\w-]{2,})\*{3,}([\w-]*)/g, unmask);
}

interface ReplayOptions {
  /** Gets each request that the recording has no good reply to, so a recorded failure is tried again. */
  readonly fallback?: Fetch | undefined;
}

/**
 * A `fetch` that answers from a recording. A request gets the first unused exchange with the same method, URL and
 * body, so runs may overlap in any order. Headers are not compared. With no match, it gets a 400 that says why.
 *
 * @example
 * // Pays only for the requests that are new. Save `recorder.recording` afterwards.
 * const recorder = record(replay(saved, { fallback: fetch }));
 */
export function replay(recording: Recording, options: ReplayOptions = {}): Fetch {
  if (!Array.isArray(recording) || !recording.every((exchange) => typeof exchange?.request?.url === "string")) {
    throw new AgentError(
      "config",
      "replay needs the `recording` of record(). If it was saved as text, JSON.parse it first.",
    );
  }
  checkOptions("the options of replay()", options, { fallback: aFunction });
  const { fallback } = options;
  const unused = recording.filter((exchange) => !fallback || succeeded(exchange));
  return async (input, init) => {
    const sent = readSent(input, init);
    const text = await sent.text;
    const request = requestOf(sent, text, scrubber(keysIn(sent, text)));
    sent.signal?.throwIfAborted();
    const index = unused.findIndex((exchange) => differences(exchange, request).next().done);
    const [exchange] = index < 0 ? [] : unused.splice(index, 1);
    if (exchange) return answerFrom(exchange, sent.signal);
    if (fallback) return fallback(input, withBody(init, text));
    const message = `No recorded exchange matches this request: ${whyNot(request, unused, recording)}. If the change is meant, record again.`;
    return Response.json({ error: { message, type: "invalid_request_error" } }, { status: 400 });
  };
}

function succeeded({ response, error, aborted }: Exchange): boolean {
  return response !== undefined && response.status < 400 && error === undefined && !aborted;
}

async function answerFrom(
  { response, error, unfinished }: Exchange,
  signal: AbortSignal | undefined,
): Promise<Response> {
  const failure = error === undefined ? undefined : new TypeError(error);
  if (!response) throw failure ?? (await aborted(signal));
  const { status, headers, body } = response;
  if ([204, 205, 304].includes(status)) return new Response(null, { status, headers });
  const events = body.split(/(?<=\n\r?\n)/);
  return new Response(bodyOf(events, { signal, ending: unfinished ? "stall" : failure }), { status, headers });
}

const aborted = (signal: AbortSignal | undefined): Promise<unknown> =>
  new Promise((resolve) => signal?.addEventListener("abort", () => resolve(signal.reason), { once: true }));

function whyNot(request: Exchange["request"], unused: Recording, all: Recording): string {
  if (all.some((exchange) => differences(exchange, request).next().done))
    return "it was sent more often than it was recorded";
  const [nearest] = unused.map((exchange) => [...differences(exchange, request)]).sort((a, b) => a.length - b.length);
  return nearest?.[0] ?? `none of the ${all.length} recorded is left`;
}

function* differences({ request: recorded }: Exchange, sent: Exchange["request"]): Generator<string> {
  for (const key of ["method", "url", "body"] as const) yield* compare(recorded[key], sent[key], key);
}

function* compare(recorded: unknown, sent: unknown, path: string): Generator<string> {
  if (isNested(recorded) && isNested(sent) && Array.isArray(recorded) === Array.isArray(sent)) {
    for (const key of new Set([...Object.keys(recorded), ...Object.keys(sent)])) {
      yield* compare(recorded[key], sent[key], Array.isArray(sent) ? `${path}[${key}]` : `${path}.${key}`);
    }
  } else if (recorded !== sent) {
    const [was, is] = [JSON.stringify(recorded) ?? "absent", JSON.stringify(sent) ?? "absent"];
    let same = 0;
    while (same < is.length && is[same] === was[same]) same++;
    const from = Math.max(0, same - 40);
    const near = (text: string): string => `${from ? "…" : ""}${text.slice(from, from + 100)}`.toWellFormed();
    yield `${path} is ${near(is)}, but was ${near(was)} in the nearest one`;
  }
}

const isNested = (value: unknown): value is Record<string, unknown> => typeof value === "object" && value !== null;
