import type { AgentError } from "../core/error.ts";
import type { Model, ModelRequest } from "../core/types/model.ts";
import { isObject } from "../core/util/json.ts";
import { readBody, type StreamFormat } from "./body.ts";
import type { Draft } from "./draft.ts";
import { type Endpoint, originOf, post } from "./endpoint.ts";
import { providerError } from "./errors.ts";
import { createModel, type ModelAdapter } from "./model.ts";
import { type AdapterOptions, type ResolvedOptions, resolveOptions, serializeBody } from "./options.ts";

/** Reads one reply into its draft. */
export interface ReplyReader<Event = never, Whole = never> {
  /** Takes each event of the stream, and the name on its `event:` line. Return true to read no further. */
  // biome-ignore lint/suspicious/noConfusingVoidType: a reader that reads to the end of the body returns nothing
  event(event: Event, name: string | undefined): boolean | void;
  /** Takes a reply that came as one JSON document, in place of a stream. */
  whole?(body: Whole): void;
  /** Called when the stream has ended with no error. */
  end?(): void;
}

/** A provider's protocol: where to post, how to write a request, and how to read the reply. */
export interface Protocol<App = unknown> extends Endpoint, Pick<ModelAdapter, "files" | "schemas"> {
  /** Marks this server's own data in stored messages. Needed only to send such data back: see `originOf`. */
  readonly origin?: string;
  /** The request's JSON body, in any shape. */
  readonly body: (request: ModelRequest<App>, providerTools: readonly object[]) => object;
  /**
   * An optimisation for long conversations: the body's array under `key` comes from `write`, as JSON with no brackets,
   * so that `historyWriter` can reuse what it wrote for the step before.
   */
  readonly history?: { readonly key: string; readonly write: (request: ModelRequest<App>) => string };
  /** By default, server-sent events that hold JSON. */
  readonly stream?: StreamFormat;
  /** Called once for each reply. */
  readonly reader: (draft: Draft, request: ModelRequest<App>) => ReplyReader;
}

function bodyOf({ history }: Protocol, request: ModelRequest, fields: object, options: ResolvedOptions): string {
  const json = serializeBody(fields, options);
  if (!history) return json;
  const opening = json === "{}" ? "{" : `${json.slice(0, -1)},`;
  return `${opening}"${history.key}":[${history.write(request)}]}`;
}

/** The shapes in which providers report an error under a status of 200. */
function isError(event: unknown): boolean {
  return isObject(event) && (Boolean(event.error) || event.type === "error" || event.object === "error");
}

async function readReply(response: Response, protocol: Protocol, request: ModelRequest, draft: Draft): Promise<void> {
  const { signal } = request;
  const reader = protocol.reader(draft, request);
  const onEvent = (event: unknown, name: string | undefined): boolean => {
    // The reader goes first, since an event with an error may carry the usage too.
    const isLast = reader.event(event as never, name) === true;
    if (isError(event)) throw providerError(event);
    return isLast;
  };
  let whole: unknown;
  try {
    whole = await readBody(response, { ...protocol.stream, signal, onEvent, onBytes: () => draft.keepAlive() });
  } catch (error) {
    // A connection that is reset after the reply was whole has lost nothing.
    if (!draft.finish || (error as AgentError)?.code !== "network") throw error;
  }
  signal.throwIfAborted();
  if (!whole) return reader.end?.();
  reader.whole?.(whole as never);
  if (isError(whole)) throw wholeError(whole);
  if (!draft.finish) throw providerError(whole, response);
}

/** An error in place of a whole reply. A gateway may wrap a refused request in a 200, with the real status inside. */
function wholeError(body: unknown): AgentError {
  const status = Object(Object(body).error).status;
  return providerError(body, typeof status === "number" && status >= 400 ? { status } : undefined);
}

/**
 * A model that posts JSON and reads a streamed reply. On top of `createModel`, it handles keys, headers, the `body`
 * option, the stream's framing and HTTP errors. Pass `options` through `adapterOptions` first.
 *
 * @example
 * const model = httpModel(name, adapterOptions(name, given), {
 *   baseURL: "https://api.acme.example",
 *   path: "/talk",
 *   headers: (key) => ({ "x-key": key }),
 *   body: ({ messages }) => ({ model: name, prompt: messages.map(textOf).join("\n") }),
 *   reader(draft) {
 *     const answer = draft.add({ type: "text" });
 *     return {
 *       event({ word, last }: { word?: string; last?: boolean }) {
 *         draft.write(answer, word);
 *         if (last) draft.finish = "stop";
 *       },
 *     };
 *   },
 * });
 */
export function httpModel<App = unknown>(name: string, options: AdapterOptions<App>, given: Protocol<App>): Model<App> {
  const protocol = given as Protocol;
  const { price, contextWindow, providerTools = [] } = options;
  const { files, schemas, origin = originOf(protocol.path, options.baseURL ?? protocol.baseURL) } = protocol;
  return createModel(name, {
    origin,
    price,
    contextWindow,
    files,
    schemas,
    providerTools,
    async generate(request, draft, attempt) {
      const fields = attempt.withoutUnsupported(protocol.body(request, providerTools));
      const resolved = await resolveOptions(options, request.context);
      const body = bodyOf(protocol, request, fields, resolved);
      attempt.body = body;
      const { headers, signal } = request;
      const response = await post(protocol, resolved, { body, headers, signal, secrets: attempt.secrets });
      await readReply(response, protocol, request, draft);
    },
  });
}
