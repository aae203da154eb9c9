import { type AgentError, toAgentError } from "../core/error.ts";
import type { Model, ModelRequest, Piece, Price, Reply } from "../core/types/model.ts";
import { type Draft, ReplyDraft } from "./draft.ts";
import { cutOff } from "./errors.ts";
import { historyRecovery, type Recipient } from "./recovery.ts";
import { redacted } from "./redact.ts";
import { rejectSlip } from "./slips.ts";
import { UnsupportedFields } from "./unsupported.ts";

/** One try at a reply. A refusal that can be mended leads to another. */
export interface Attempt {
  /** Whatever is added to this list is kept out of errors. */
  readonly secrets: string[];
  /**
   * Give this the request's fields, and send what it returns. If the provider refuses a tuning field among them, such
   * as `temperature`, the next try and the rest of the run go without it.
   */
  withoutUnsupported<Fields extends object>(fields: Fields): Fields;
  /** The JSON that was sent. With it, an error that points to a place in the body is traced to the file there. */
  body?: string;
}

/** What `createModel` needs of an adapter. */
export interface ModelAdapter<App = unknown> extends Omit<Recipient, "model"> {
  /** Marks this server's own data in stored messages. See `originOf`. */
  readonly origin: string;
  readonly price?: Price;
  readonly contextWindow?: number;
  /** Makes one request, and writes its reply into `draft`. */
  readonly generate: (request: ModelRequest<App>, draft: Draft, attempt: Attempt) => Promise<void>;
}

/** Ends a reply that the provider's safety system broke off. Its calls may be half written, and none may run. */
function endAsRefusal(draft: ReplyDraft, words: string): void {
  const kept = draft.parts.filter(({ type }) => type !== "tool-call" && type !== "provider");
  draft.parts.splice(0, Infinity, ...kept);
  if (!kept.some(({ type, text }) => type === "text" && text)) draft.write(draft.add({ type: "text" }), words);
  draft.finish = "refusal";
}

/** Runs one try, and gives its error if it has no reply. */
async function tryOnce(
  adapter: ModelAdapter,
  request: ModelRequest,
  draft: ReplyDraft,
  attempt: Attempt,
): Promise<AgentError | undefined> {
  try {
    await adapter.generate(request, draft, attempt);
    if (!draft.finish) return cutOff();
    rejectSlip(request, draft);
  } catch (thrown) {
    request.signal.throwIfAborted();
    const error = toAgentError(thrown, "provider", "Reading the reply");
    // An error with an HTTP status refused the prompt, before any reply began.
    if (!error.refused || error.httpStatus !== undefined) return error;
    endAsRefusal(draft, redacted(error, attempt.secrets).message);
  }
  return undefined;
}

/** Whether a changed request might pass. Once the model has begun to write, the request was not the trouble. */
function blamesRequest(error: AgentError, draft: ReplyDraft): boolean {
  return !error.retryable && !error.refused && !draft.parts.some(({ text }) => text);
}

/** Tries until there is a reply, or an error that no change to the request mends. Each change leaves something out. */
async function generate(
  name: string,
  adapter: ModelAdapter,
  given: ModelRequest,
  emit: (piece: Piece) => void,
): Promise<Reply> {
  const { origin, files, schemas, providerTools } = adapter;
  const recovery = historyRecovery(origin, { model: name, files, schemas, providerTools });
  // A model may be called by hand, outside any run.
  const refusedFields = given.context?.scope?.state(adapter, () => new Set<string>()) ?? new Set<string>();
  while (true) {
    const request = recovery.prepare(given);
    const draft = new ReplyDraft(emit);
    const unsupported = new UnsupportedFields(refusedFields);
    const attempt: Attempt = { secrets: [], withoutUnsupported: (fields) => unsupported.remove(fields) };
    const error = await tryOnce(adapter, request, draft, attempt);
    if (!error) {
      const reply = draft.toReply(origin);
      const { omitted } = unsupported;
      return recovery.annotate(omitted.length > 0 ? { ...reply, unsupported: omitted } : reply);
    }
    request.signal.throwIfAborted();
    const mended =
      blamesRequest(error, draft) && (unsupported.learn(error) || recovery.recover(error, request, attempt.body));
    if (!mended) throw redacted(error, attempt.secrets);
  }
}

/**
 * A model on any transport, such as a provider's SDK or a binding. For JSON over HTTP, use `httpModel`.
 *
 * Files and tool schemas are fitted to the provider before `generate` sees them. A reply that is cut off or is a slip
 * of the model's becomes a retryable error, and a refusal that names a file, a tool or a tuning field gets another try.
 *
 * @example
 * const model = createModel("acme-1", {
 *   origin: "acme",
 *   async generate({ messages, signal }, draft) {
 *     const answer = draft.add({ type: "text" });
 *     for await (const word of acme.talk(messages.map(textOf), { signal })) draft.write(answer, word);
 *     draft.finish = "stop";
 *   },
 * });
 */
export function createModel<App = unknown>(name: string, adapter: ModelAdapter<App>): Model<App> {
  const { price, contextWindow } = adapter;
  return Object.freeze({
    id: name,
    price,
    contextWindow,
    generate: (request, emit) => generate(name, adapter as ModelAdapter, request, emit),
  } satisfies Model<App>);
}
