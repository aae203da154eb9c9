import { AgentError } from "../../core/error.ts";
import { anthropic } from "./anthropic.ts";
import { chat } from "./chat.ts";
import { geminiEmbeddings, openaiEmbeddings } from "./embeddings.ts";
import { gemini } from "./gemini.ts";
import { hash } from "./hash.ts";
import { openai } from "./openai.ts";
import type { Embedder, Failure, Incoming, Protocol, Reply, Service } from "./protocol.ts";
import { responses } from "./responses.ts";
import { checkUnicode, parseObject, Refusal, refuse } from "./rules.ts";
import { bodyOf, type Fetch, readSent, untilAborted } from "./transport.ts";
import type { FakeOptions, FakeProvider, FakeRequest, FakeScript, FakeTurn } from "./types.ts";

export type {
  FakeCall,
  FakeError,
  FakeMessage,
  FakeOptions,
  FakeProtocol,
  FakeProvider,
  FakeRequest,
  FakeScript,
  FakeTurn,
  FakeUsage,
} from "./types.ts";

type Turn = Exclude<FakeTurn, string>;
type Answer = {
  readonly status: number;
  readonly headers: Readonly<Record<string, string>>;
  readonly pieces: readonly string[];
  readonly stall?: boolean;
};

const routes: readonly (readonly [RegExp, Protocol | Embedder])[] = [
  [/\/chat\/completions$/, chat],
  [/\/responses$/, responses],
  [/\/messages$/, anthropic],
  [/\/models\/.+:(streamG|g)enerateContent$/, gemini],
  [/\/embeddings$/, openaiEmbeddings],
  [/\/models\/.+:batchEmbedContents$/, geminiEmbeddings],
];

const jsonType = { "content-type": "application/json" };

/**
 * A `fetch` that plays a model provider and refuses what the real one refuses. The URL's path picks the protocol, and
 * its host a compatible server's own rules. Nothing goes on the network.
 *
 * @example
 * const fake = fakeProvider([{ error: { status: 529 } }, "Hello"]);
 * await agent({ model: anthropic("claude-sonnet-5", { apiKey: "test", fetch: fake.fetch }) }).run("Hi");
 * expect(fake.refusals).toEqual([]);
 */
export function fakeProvider(script: FakeScript, options: FakeOptions = {}): FakeProvider {
  checkSetup(script, options);
  const requests: FakeRequest[] = [];
  const refusals: string[] = [];
  let turns = 0;
  let open = 0;

  const fetch: Fetch = async (input, init) => {
    const { url, method, headers, signal, text: pending } = readSent(input, init);
    const text = typeof pending === "string" ? pending : await pending;
    signal?.throwIfAborted();
    const incoming: Incoming = { url: new URL(url), headers, body: parseObject(text), options };
    const route = routes.find(([path]) => path.test(incoming.url.pathname))?.[1];
    const service = route ?? openai;
    const request = {
      protocol: service.name,
      url,
      headers,
      body: incoming.body ?? {},
      signal,
      messages: [],
      tools: [],
    };
    requests.push(request);

    const respond = ({ status, headers, pieces, stall }: Answer): Response => {
      signal?.throwIfAborted();
      const body = bodyOf(pieces, { ...options, signal, ending: stall ? "stall" : undefined, onEnd: () => open-- });
      open++;
      return new Response(body, { status, headers });
    };

    try {
      if (!route || method !== "POST") refuse(`Invalid URL (${method} ${incoming.url.pathname})`, { status: 404 });
      checkEnvelope(route, incoming);
      if ("embed" in route)
        return respond({ status: 200, headers: jsonType, pieces: [JSON.stringify(route.embed(incoming))] });
      route.check(incoming);
      Object.assign(request, route.read(incoming.body));
    } catch (error) {
      // A rule that trips over a value of the wrong type has found a malformed request too.
      const failure =
        error instanceof Refusal ? error.failure : { status: 400, message: `Malformed request: ${error}` };
      refusals.push(failure.message);
      return respond(failed(failure, service, incoming));
    }

    const index = turns++;
    const turn = await untilAborted(turnAt(script, request, index), signal);
    if (turn.networkError) throw new TypeError("fetch failed");
    if (!turn.error) return respond(played(turn, hash(index + text), route, incoming));
    const message = turn.error.message ?? `The fake provider was scripted to answer ${turn.error.status}.`;
    return respond(failed({ ...turn.error, message }, route, incoming));
  };

  return {
    fetch,
    requests,
    refusals,
    get open() {
      return open;
    },
  };
}

function checkSetup(script: FakeScript, { chunkSize }: FakeOptions): void {
  if (typeof script !== "function" && !Array.isArray(script)) {
    throw new AgentError(
      "config",
      'fakeProvider needs a list of turns, such as ["Hello"], or a function that gives one.',
    );
  }
  if (chunkSize !== undefined && !(Number.isInteger(chunkSize) && chunkSize > 0)) {
    throw new AgentError("config", `chunkSize is ${chunkSize}. Give a whole number of bytes, 1 or more.`);
  }
}

function checkEnvelope(service: Service, request: Incoming): void {
  if (request.options.apiKey !== undefined) service.authorize(request, request.options.apiKey);
  if (!request.body) refuse("The request body is not valid JSON: expected an object.");
  checkUnicode(request.body);
}

/** A fault in the script becomes a 400. A rejection would pass for a network failure, and be retried. */
async function turnAt(script: FakeScript, request: FakeRequest, index: number): Promise<Turn> {
  const fault = (words: string): Turn => ({ error: { status: 400, message: `The fake provider's script ${words}` } });
  try {
    const turn = typeof script === "function" ? await script(request, index) : script[index];
    if (turn == null) return fault(`ran out: it has no turn ${index + 1}. Add one, or expect fewer requests.`);
    return typeof turn === "string" ? { text: turn } : turn;
  } catch (error) {
    return fault(`threw on turn ${index + 1}: ${error}`);
  }
}

function failed(failure: Failure, service: Service, request: Incoming): Answer {
  const body = failure.body ?? service.errorBody(failure, request);
  const headers = new Headers(jsonType);
  for (const [name, value] of Object.entries(failure.headers ?? {})) headers.set(name, value);
  return {
    status: failure.status,
    headers: Object.fromEntries(headers),
    pieces: [typeof body === "string" ? body : JSON.stringify(body)],
  };
}

function played(turn: Turn, seed: string, protocol: Protocol, request: Incoming): Answer {
  const { json, events, closing, overloaded } = protocol.render(replyOf(turn, seed), request);
  const { stallAfter, cutAfter, errorAfter } = turn;
  const stall = stallAfter !== undefined;
  if (turn.json || !protocol.streams(request)) {
    if (errorAfter !== undefined) return failed({ status: 503, message: "Overloaded" }, protocol, request);
    const whole = JSON.stringify(json);
    const pieces = [stall || cutAfter !== undefined ? whole.slice(0, whole.length / 2) : whole];
    return { status: 200, headers: jsonType, pieces, stall };
  }
  const stream = { status: 200, headers: { "content-type": "text/event-stream" } };
  if (errorAfter !== undefined) return { ...stream, pieces: [...events.slice(0, errorAfter), overloaded] };
  if (cutAfter !== undefined) return { ...stream, pieces: events.slice(0, cutAfter) };
  return { ...stream, pieces: [...events, ...closing].slice(0, stallAfter), stall };
}

function replyOf({ text = [], reasoning, calls = [], finish, usage }: Turn, seed: string): Reply {
  const pieces = [text].flat();
  return {
    seed,
    pieces,
    text: pieces.join(""),
    reasoning,
    calls: calls.map(({ id, name, input = {}, arguments: raw }) => ({
      id,
      name,
      arguments: raw ?? JSON.stringify(input),
    })),
    finish: finish ?? (calls.length ? "tool-calls" : "stop"),
    usage: {
      input: usage?.input ?? 10,
      output: usage?.output ?? 5,
      cachedInput: usage?.cachedInput ?? 0,
      cacheWrite: usage?.cacheWrite ?? 0,
      reasoning: usage?.reasoning ?? 0,
    },
  };
}
