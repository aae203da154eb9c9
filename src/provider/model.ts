import { AgentError, toAgentError } from "../core/error.ts";
import type { Dynamic } from "../core/types/context.ts";
import type { Model, ModelRequest, Piece, Price, Reply } from "../core/types/model.ts";
import {
  aFunction,
  aList,
  anAmount,
  anObject,
  aPositive,
  aString,
  assertValid,
  checkOptions,
  isString,
  orFunction,
  type Rules,
} from "../core/util/check.ts";
import { isObject, toJson } from "../core/util/json.ts";
import { readBody } from "./body.ts";
import { type Draft, newDraft, replyOf } from "./draft.ts";
import { type Endpoint, type EndpointOptions, post, type Resolved, resolveOptions } from "./endpoint.ts";
import { providerError, redacted } from "./errors.ts";
import { digest } from "./history.ts";
import { type HistoryRecovery, historyRecovery } from "./recovery.ts";

export interface AdapterOptions<App = unknown> extends EndpointOptions<App> {
  /** The provider's own fields, merged into each request's body. `undefined` takes a field out. */
  readonly body?: Dynamic<Readonly<Record<string, unknown>>, App>;
  /** Tools that the provider runs itself, in its own format. */
  readonly providerTools?: readonly object[];
  readonly price?: Price;
  readonly contextWindow?: number;
}

/** All that an adapter adds to the shared request path: a translation each way. */
export interface Protocol extends Endpoint {
  /** The body's key for the conversation. */
  readonly historyKey: string;
  /** The body's other fields. */
  readonly fields: (request: ModelRequest, providerTools: readonly object[]) => object;
  /** The conversation as JSON, with commas between its items and no brackets. */
  readonly history: (request: ModelRequest) => string;
  /** Gives a reader for one reply's events, which returns true after the last. `plain` marks a reply that came whole. */
  readonly reader: (draft: Draft, request: ModelRequest) => (event: never, plain?: boolean) => boolean;
}

const adapterRules: Rules = {
  apiKey: orFunction(aString),
  baseURL: [
    "a URL that starts with http://, https:// or /",
    (value) => /^\s*(https?:\/\/[^\s/@]+|(?=\/))(\/|\s*$)/.test(String(value)),
  ],
  fetch: aFunction,
  // The entries of a `Headers` would be lost in silence.
  headers: orFunction(["a plain object", (value) => isObject(value) && !(Symbol.iterator in value)]),
  body: orFunction(anObject),
  providerTools: aList,
  price: anObject,
  contextWindow: aPositive,
};

/** Checks and copies an adapter's options. */
export function adapterOptions<Options extends AdapterOptions<never>>(
  name: string,
  given: Options,
  own?: Rules,
): Options {
  assertValid("The model's name", name, ['a string, such as "gpt-5"', (value) => isString(value) && value !== ""]);
  checkOptions("the adapter's options", given, { ...adapterRules, ...own });
  if (given.price && !own?.price)
    checkOptions("price", given.price, { input: anAmount, output: anAmount, cachedInput: anAmount }, [
      "input",
      "output",
    ]);
  const { body, headers, providerTools, price } = given;
  // A copy leaves out the options that are functions, which stay as they were given.
  return { ...given, ...toJson({ headers, providerTools, price }), body: merge({}, body) };
}

/** Names a server in stored messages without giving away its address, which may hold a secret. */
export function originOf(protocol: string, baseURL: string): string {
  return `${protocol}:${digest(baseURL.trim().replace(/\/*(\?.*)?$/, ""))}`;
}

function merge(base: unknown, added: unknown): unknown {
  if (!isObject(added)) return added;
  const merged: Record<string, unknown> = { ...(isObject(base) && base) };
  for (const key of Object.keys(added)) merged[key] = merge(merged[key], added[key]);
  return merged;
}

/** A request's fields as JSON, with the user's `body` merged in. */
export function withBody(fields: object, { body }: Resolved): string {
  return JSON.stringify(body ? toJson(merge(fields, body)) : fields);
}

export function createModel(id: string, options: AdapterOptions, origin: string, protocol: Protocol): Model {
  async function ask(given: ModelRequest, emit: (piece: Piece) => void, recovery: HistoryRecovery): Promise<Reply> {
    const request = recovery.prepare(given);
    const secrets: string[] = [];
    const draft = newDraft(emit);
    try {
      const fields = protocol.fields(request, options.providerTools ?? []);
      const resolved = await resolveOptions(options, request.context);
      const rest = withBody(fields, resolved).slice(1, -1);
      const body = `{${rest && `${rest},`}"${protocol.historyKey}":[${protocol.history(request)}]}`;
      const response = await post(protocol, resolved, request, body, secrets);

      const read = protocol.reader(draft, request);
      const take = (event: unknown, plain?: boolean): boolean => {
        // Read first: an event with an error may carry the usage too.
        const last = read(event as never, plain);
        if (isObject(event) && (event.error || event.type === "error" || event.object === "error"))
          throw providerError(event);
        return last;
      };
      let told = 0;
      const onBytes = (): void => {
        // A piece is a sign of life already, and each sign costs a look at the clock.
        if (draft.pieces === told) emit({ type: "alive" });
        told = draft.pieces;
      };
      const plain = await readBody(response, request.signal, take, onBytes).catch((error) => {
        // A connection that is reset after the closing signal has lost nothing of the reply.
        if (!draft.finish || error?.code !== "network" || request.signal.aborted) throw error;
      });
      if (plain) take(plain, true);
      if (!draft.finish)
        throw plain
          ? providerError(plain, response)
          : new AgentError("network", "The reply was cut off before its end.");
      return recovery.annotate(replyOf(draft, origin));
    } catch (thrown) {
      request.signal.throwIfAborted();
      const error = toAgentError(thrown, "provider", "Reading the reply");
      // Once the model has begun to write, the history was not the trouble, and a second reply would double the text.
      if (!draft.parts.some(({ text }) => text) && recovery.recover(error, request)) return ask(given, emit, recovery);
      throw redacted(error, secrets);
    }
  }
  const { price, contextWindow } = options;
  return Object.freeze({
    id,
    price,
    contextWindow,
    generate: (request, emit) => ask(request, emit, historyRecovery(origin)),
  } satisfies Model);
}
