import { AgentError, configError, toAgentError } from "../core/error.ts";
import type { Context } from "../core/types/context.ts";
import type { Usage } from "../core/types/messages.ts";
import { after, onAbort, unlessAborted } from "../core/util/abort.ts";
import {
  aCount,
  anAmount,
  anything,
  aPositive,
  assertValid,
  checkOptions,
  isString,
  type Rules,
} from "../core/util/check.ts";
import { newId } from "../core/util/id.ts";
import { isList } from "../core/util/json.ts";
import { retrying } from "../core/util/retry.ts";
import { readBody } from "./body.ts";
import { type Endpoint, post } from "./endpoint.ts";
import { cutOff, providerError } from "./errors.ts";
import { type AdapterOptions, adapterOptions, resolveOptions, serializeBody } from "./options.ts";
import { redacted } from "./redact.ts";

/** The options that every embedder takes. */
export interface EmbedderOptions<App = unknown>
  extends Omit<AdapterOptions<App>, "providerTools" | "contextWindow" | "price"> {
  /** The length of each vector, on models that can shorten theirs. */
  readonly dimensions?: number;
  /** Texts in one request. By default, as many as the provider takes. */
  readonly batchSize?: number;
  /** Further tries of a failed request. Default 2. */
  readonly retries?: number;
  /** For one request. Default 300,000. */
  readonly timeoutMs?: number;
  /** Per million tokens. */
  readonly price?: { readonly input: number };
}

/** What `embed` gives. */
export interface Embeddings {
  /** One for each text, in the texts' order. */
  readonly embeddings: number[][];
  /** `input` is 0, and `cost` absent, if the provider reports no count. */
  readonly usage: Usage;
}

/** Turns texts into vectors. */
export interface Embedder<App = unknown> {
  readonly id: string;
  readonly embed: (
    texts: readonly string[],
    options?: { readonly signal?: AbortSignal; readonly app?: App },
  ) => Promise<Embeddings>;
}

/** A provider's protocol for embeddings. */
export interface EmbeddingProtocol extends Endpoint {
  /** The most texts in one request. */
  readonly batchSize: number;
  /** The most bytes of text in one request. No token is shorter than a byte, so this bounds the tokens too. */
  readonly batchBytes?: number;
  /** The request's JSON body. */
  readonly body: (texts: readonly string[]) => object;
  /** The vectors in the texts' order, and the tokens used. */
  readonly read: (reply: never) => { readonly embeddings: unknown; readonly tokens?: number };
}

/** `adapterOptions` for an embedder. */
export function embedderOptions<Options extends EmbedderOptions<never>>(
  name: string,
  given: Options,
  ownRules?: Rules,
): Options {
  return adapterOptions(name, given, {
    dimensions: aCount(1),
    batchSize: aCount(1),
    retries: aCount(0),
    timeoutMs: aPositive,
    price: ["{ input }, per million tokens", (value) => anAmount[1]((value as { input?: unknown })?.input)],
    ...ownRules,
  });
}

/** 2,048 vectors of 3,072 numbers, pretty-printed, come to about 150 million characters. */
const MAX_REPLY_CHARS = 2 ** 28;

function batchesOf(texts: readonly string[], size: number, maxBytes = Infinity): string[][] {
  const encoder = new TextEncoder();
  const batches: string[][] = [];
  let batch: string[] = [];
  let bytes = 0;
  for (const [at, text] of texts.entries()) {
    if (!isString(text) || !text) throw configError(`texts[${at}] must be a string that is not empty.`);
    const { length } = encoder.encode(text);
    if (at === 0 || batch.length >= size || bytes + length > maxBytes) {
      batch = [];
      batches.push(batch);
      bytes = 0;
    }
    batch.push(text.toWellFormed());
    bytes += length;
  }
  return batches;
}

const isVector = (value: unknown): boolean => isList(value) && value.length > 0 && value.every(Number.isFinite);

/** An embedder's name, options and protocol. */
interface Service {
  readonly name: string;
  readonly options: EmbedderOptions<never>;
  readonly protocol: EmbeddingProtocol;
}

interface BatchReply {
  readonly embeddings: number[][];
  readonly tokens?: number;
}

async function requestBatch(
  { options, protocol }: Service,
  texts: readonly string[],
  context: Context,
  { signal, secrets }: { signal: AbortSignal; secrets: string[] },
): Promise<BatchReply> {
  const resolved = await resolveOptions(options, context);
  const body = serializeBody(protocol.body(texts), resolved);
  const response = await post(protocol, resolved, { body, headers: {}, signal, secrets });
  const reply = await readBody(response, { signal, onEvent: () => true, maxChars: MAX_REPLY_CHARS });
  if (!reply) throw cutOff();
  if ((reply as { error?: unknown }).error) throw providerError(reply);
  const { embeddings, tokens } = protocol.read(reply as never);
  if (isList(embeddings) && embeddings.length === texts.length && embeddings.every(isVector))
    return { embeddings: embeddings as number[][], tokens };
  throw new AgentError("provider", `The reply does not hold one vector for each of the ${texts.length} texts.`);
}

/** One request, under the timeout and with its errors redacted. */
async function embedBatch(service: Service, texts: readonly string[], context: Context): Promise<BatchReply> {
  const { timeoutMs = 300_000 } = service.options;
  const controller = new AbortController();
  const { signal } = controller;
  const unwatch = onAbort(context.signal, () => controller.abort(context.signal.reason));
  const cancelTimer = after(timeoutMs, () =>
    controller.abort(new AgentError("timeout", `"${service.name}" did not answer within ${timeoutMs} ms (timeoutMs).`)),
  );
  const secrets: string[] = [];
  try {
    return await unlessAborted(signal, () => requestBatch(service, texts, context, { signal, secrets }));
  } catch (thrown) {
    context.signal.throwIfAborted();
    throw redacted(toAgentError(thrown, "provider", "Reading the reply"), secrets);
  } finally {
    unwatch();
    cancelTimer();
  }
}

async function embed(
  service: Service,
  texts: readonly string[],
  given: Parameters<Embedder["embed"]>[1] = {},
): Promise<Embeddings> {
  assertValid("texts", texts, ["an array of strings", isList]);
  checkOptions("embed's options", given, {
    signal: ["an AbortSignal", (value) => typeof (value as AbortSignal)?.aborted === "boolean"],
    app: anything,
  });
  const { options, protocol } = service;
  const { retries = 2, batchSize = protocol.batchSize, price } = options;
  const { signal = new AbortController().signal, app } = given;
  signal.throwIfAborted();
  const context: Context = Object.freeze({ runId: newId(), signal, app, session: undefined });
  const embeddings: number[][] = [];
  let input = 0;
  let counted = true;
  for (const batch of batchesOf(texts, batchSize, protocol.batchBytes)) {
    const reply = await retrying(() => embedBatch(service, batch, context), retries, signal);
    for (const vector of reply.embeddings) embeddings.push(vector);
    input += reply.tokens ?? 0;
    counted &&= reply.tokens != null;
  }
  return { embeddings, usage: { input, output: 0, ...(price && counted && { cost: (input * price.input) / 1e6 }) } };
}

/** An embedder that posts JSON, with batches, retries and a timeout. Pass `options` through `embedderOptions` first. */
export function httpEmbedder<App = unknown>(
  name: string,
  options: EmbedderOptions<App>,
  protocol: EmbeddingProtocol,
): Embedder<App> {
  const service = { name, options, protocol };
  return Object.freeze({ id: name, embed: (texts, given) => embed(service, texts, given) } satisfies Embedder<App>);
}
