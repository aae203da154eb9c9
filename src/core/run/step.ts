import { configError } from "../error.ts";
import { textOf, toMessage, withCallIds } from "../messages/read.ts";
import { repair } from "../messages/repair.ts";
import type { AssistantMessage, Part } from "../types/messages.ts";
import type { ModelRequest, Piece, Reply } from "../types/model.ts";
import { onAbort, unlessAborted } from "../util/abort.ts";
import { anObject, assertValid, oneOf } from "../util/check.ts";
import { newId } from "../util/id.ts";
import { isList } from "../util/json.ts";
import { withRetries } from "./attempt.ts";
import { chain } from "./middleware.ts";
import type { Options } from "./options.ts";
import { partialOutput } from "./output.ts";
import { buildRequest } from "./request.ts";
import { append, type Run } from "./run.ts";

const aFinish = oneOf("stop", "tool-calls", "length", "refusal", "aborted", "error");

/** One model call. Appends its reply; if it is stopped or fails, appends the text so far and throws. */
export async function step(run: Run, options: Options): Promise<void> {
  const { signal } = run.ctx;
  const request = await buildRequest(run, options);
  signal.throwIfAborted();
  const id = newId();
  const freshIds = new Map<string, string>();
  let draft = newDraft();
  let open = true;

  function newDraft() {
    return {
      // Joined only if the reply is cut short.
      text: [] as string[],
      reasoning: [] as string[],
      shown: false,
      whole: false,
      output: options.output && partialOutput(run, options.output),
    };
  }

  /** Some servers start their ids afresh in every reply. */
  function usable(callId: string): string {
    if (callId && !run.callIds.has(callId)) return callId;
    if (!freshIds.has(callId)) freshIds.set(callId, newId());
    return freshIds.get(callId) as string;
  }

  /** Two calls of one reply may have the same id too. */
  function claim(given: string): string {
    const wanted = usable(given);
    const callId = run.callIds.has(wanted) ? newId() : wanted;
    run.callIds.add(callId);
    return callId;
  }

  function emit(piece: Piece): void {
    if (!open) return;
    if (piece.type === "text" || piece.type === "reasoning") {
      const { type, text } = piece;
      if (!text) return;
      (type === "text" ? draft.text : draft.reasoning).push(text);
      draft.shown = true;
      run.emit({ type, text });
      if (type === "text") draft.output?.(text);
    } else if (piece.type === "tool-input") {
      draft.shown = true;
      run.emit({ type: piece.type, callId: usable(piece.callId), name: piece.name, text: piece.text });
    } else if (piece.type === "retry") {
      draft = newDraft();
      run.emit(piece);
    }
  }

  function toReply(given: Reply): AssistantMessage {
    const calling = isList(given?.content) && given.content.some((part) => (part as Part)?.type === "tool-call");
    let finish = given?.finish || "stop";
    assertValid("The reply's finish", finish, aFinish);
    if (finish === "stop" || finish === "tool-calls") finish = calling ? "tool-calls" : "stop";
    return toMessage({ ...given, id, role: "assistant", finish }, "The model's reply") as AssistantMessage;
  }

  let own: AssistantMessage | undefined;
  /** The requests in flight. A middleware may make several, swap their signal, or return without waiting for them. */
  const asking = new Set<AbortController>();
  let latest: AbortController | undefined;

  async function ask(changed: ModelRequest): Promise<AssistantMessage> {
    if (!open || signal.aborted)
      throw signal.reason ?? configError("A model middleware called next() after it returned.");
    assertValid("The argument of a model middleware's next()", changed, anObject);
    if (draft.shown) emit({ type: "retry", error: { code: "hook", message: "A middleware asked again." }, delayMs: 0 });
    const wanted = { ...request, ...changed };
    if (wanted.messages !== request.messages) wanted.messages = Object.freeze(repair(wanted.messages));
    const controller = new AbortController();
    const unwatch = onAbort(wanted.signal, () => controller.abort(wanted.signal.reason));
    asking.add(controller);
    latest = controller;
    try {
      const show = (piece: Piece) => latest === controller && emit(piece);
      own = toReply(await withRetries({ ...wanted, signal: controller.signal }, show));
    } finally {
      asking.delete(controller);
      unwatch();
    }
    draft.whole = true;
    return own;
  }

  run.steps++;
  run.emit({ type: "step", messageId: id });
  try {
    const wrapped = chain(options.middleware, "model", run.ctx, ask);
    // With no middleware there is one request, and it settles on a stop by itself.
    const given = await (wrapped === ask ? withRetries(request, emit) : unlessAborted(signal, () => wrapped(request)));
    const reply = own && given === own ? own : toReply(given);
    if (draft.text.length === 0) emit({ type: "text", text: textOf(reply) });
    draft.output?.(textOf(reply), true);
    append(run, withCallIds(reply, claim));
  } catch (error) {
    const content = (["reasoning", "text"] as const).flatMap((type): Part | [] =>
      draft[type].length > 0 ? { type, text: draft[type].join("") } : [],
    );
    // A whole reply that a middleware then threw on was turned down, and stays out of the history.
    if (content.length > 0 && (signal.aborted || !draft.whole)) {
      append(run, toReply({ content, model: request.model.id, finish: signal.aborted ? "aborted" : "error" }));
    }
    throw error;
  } finally {
    open = false;
    for (const controller of asking) controller.abort(signal.reason);
  }
}
