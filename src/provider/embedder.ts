import { AgentError, configError, toAgentError } from "../core/error.ts";
import type { Context } from "../core/types/context.ts";
import type { Usage } from "../core/types/messages.ts";
import { after, noop, onAbort, unlessAborted } from "../core/util/abort.ts";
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
import { type Endpoint, post, resolveOptions } from "./endpoint.ts";
import { providerError, redacted } from "./errors.ts";
import { type AdapterOptions, withBody } from "./model.ts";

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

export interface Embeddings {
  /** One for each text, in the texts' order. */
  readonly embeddings: number[][];
  /** `input` is 0, and `cost` absent, if the provider reports no count. */
  readonly usage: Usage;
}

export interface Embedder<App = unknown> {
  readonly id: string;
  readonly embed: (
    texts: readonly string[],
    options?: { readonly signal?: AbortSignal; readonly app?: App },
  ) => Promise<Embeddings>;
}

/** All that an embedder adds to the shared path. */
export interface EmbeddingProtocol extends Endpoint {
  readonly batchSize: number;
  /** The most bytes of text in one request. No token is shorter than a byte, so this bounds the tokens too. */
  readonly batchBytes?: number;
  readonly fields: (texts: readonly string[]) => object;
  /** The vectors in the texts' order, and the tokens used. */
  readonly read: (reply: never) => { readonly embeddings: unknown; readonly tokens?: number };
}

/** For `adapterOptions`, on top of the adapter's own. */
export const embedderRules: Rules = /* @__PURE__ */ (() => ({
  dimensions: aCount(1),
  batchSize: aCount(1),
  retries: aCount(0),
  timeoutMs: aPositive,
  price: ["{ input }, per million tokens", (value) => anAmount[1]((value as { input?: unknown })?.input)],
}))();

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

/** `options` have been through `adapterOptions`, with `embedderRules`. */
export function createEmbedder(id: string, options: EmbedderOptions, protocol: EmbeddingProtocol): Embedder {
  const { retries = 2, timeoutMs = 300_000, batchSize = protocol.batchSize, price } = options;

  async function ask(texts: readonly string[], context: Context): Promise<{ embeddings: number[][]; tokens?: number }> {
    const controller = new AbortController();
    const { signal } = controller;
    const unwatch = onAbort(context.signal, () => controller.abort(context.signal.reason));
    const cancelTimer = after(timeoutMs, () =>
      controller.abort(new AgentError("timeout", `"${id}" did not answer within ${timeoutMs} ms (timeoutMs).`)),
    );
    const secrets: string[] = [];
    try {
      return await unlessAborted(signal, async () => {
        const resolved = await resolveOptions(options, context);
        const response = await post(
          protocol,
          resolved,
          { signal },
          withBody(protocol.fields(texts), resolved),
          secrets,
        );
        const reply = await readBody(response, signal, () => true, noop, MAX_REPLY_CHARS);
        if (!reply) throw new AgentError("network", "The reply was cut off before its end.");
        if ((reply as { error?: unknown }).error) throw providerError(reply);
        const { embeddings, tokens } = protocol.read(reply as never);
        if (isList(embeddings) && embeddings.length === texts.length && embeddings.every(isVector))
          return { embeddings: embeddings as number[][], tokens };
        throw new AgentError("provider", `The reply does not hold one vector for each of the ${texts.length} texts.`);
      });
    } catch (thrown) {
      context.signal.throwIfAborted();
      throw redacted(toAgentError(thrown, "provider", "Reading the reply"), secrets);
    } finally {
      unwatch();
      cancelTimer();
    }
  }

  const embed: Embedder["embed"] = async (texts, given = {}) => {
    assertValid("texts", texts, ["an array of strings", isList]);
    checkOptions("embed's options", given, {
      signal: ["an AbortSignal", (value) => typeof (value as AbortSignal)?.aborted === "boolean"],
      app: anything,
    });
    const { signal = new AbortController().signal, app } = given;
    signal.throwIfAborted();
    const context: Context = Object.freeze({ runId: newId(), signal, app, session: undefined });
    const embeddings: number[][] = [];
    let input = 0;
    let counted = true;
    for (const batch of batchesOf(texts, batchSize, protocol.batchBytes)) {
      const reply = await retrying(() => ask(batch, context), retries, signal);
      for (const vector of reply.embeddings) embeddings.push(vector);
      input += reply.tokens ?? 0;
      counted &&= reply.tokens != null;
    }
    return { embeddings, usage: { input, output: 0, ...(price && counted && { cost: (input * price.input) / 1e6 }) } };
  };
  return Object.freeze({ id, embed });
}
