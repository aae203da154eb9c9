import { configError } from "../error.ts";
import { repair } from "../messages/repair.ts";
import type { Middleware } from "../types/agent.ts";
import type { AssistantMessage } from "../types/messages.ts";
import type { ModelRequest, Piece } from "../types/model.ts";
import { onAbort, unlessAborted } from "../util/abort.ts";
import { anObject, assertValid } from "../util/check.ts";
import { withRetries } from "./attempt.ts";
import { completeReply, createLiveReply, type LiveReply, partialReply, showPiece, toReply } from "./live-reply.ts";
import { chain } from "./middleware.ts";
import { buildRequest } from "./request.ts";
import { append, emit, type Run } from "./run.ts";
import type { TurnOptions } from "./turn.ts";

/** One model call. Appends its reply; if it is stopped or fails, appends the text so far and throws. */
export async function step(run: Run, options: TurnOptions): Promise<void> {
  const request = await buildRequest(run, options);
  run.signal.throwIfAborted();
  const live = createLiveReply(run, options.output);
  const middleware = run.setup.innermost ? [...options.middleware, run.setup.innermost] : options.middleware;
  run.steps++;
  emit(run, { type: "step", messageId: live.id });
  try {
    // With no hook there is one request, and it settles on a stop by itself.
    const reply = middleware.some(({ model }) => model)
      ? await askThroughHooks(live, middleware, request)
      : toReply(live, await withRetries(run, request, (piece) => showPiece(live, piece)));
    append(run, completeReply(live, run.files?.save ? await run.files.save(run, reply) : reply));
  } catch (error) {
    const partial = partialReply(live, request.model.id);
    if (partial) append(run, partial);
    throw error;
  }
}

/** What the `model` hooks of one step have asked. They may ask several times, or return without waiting. */
interface HookedStep {
  readonly live: LiveReply;
  readonly request: ModelRequest;
  readonly inFlight: Set<AbortController>;
  /** The one request whose pieces are shown: the latest. "none" once the hooks have returned. */
  showing?: AbortController | "none";
  lastReply?: AssistantMessage;
}

async function askThroughHooks(
  live: LiveReply,
  middleware: readonly Middleware[],
  request: ModelRequest,
): Promise<AssistantMessage> {
  const { signal, ctx } = live.run;
  const hooked: HookedStep = { live, request, inFlight: new Set() };
  const ask = chain(middleware, "model", ctx, (changed: ModelRequest) => askModel(hooked, changed));
  try {
    const given = await unlessAborted(signal, () => ask(request));
    return given && given === hooked.lastReply ? given : toReply(live, given);
  } finally {
    hooked.showing = "none";
    for (const controller of hooked.inFlight) controller.abort(signal.reason);
  }
}

/** The innermost `next`. */
async function askModel(hooked: HookedStep, changed: ModelRequest): Promise<AssistantMessage> {
  const { live, request } = hooked;
  live.run.signal.throwIfAborted();
  if (hooked.showing === "none") throw configError("A model middleware called next() after it returned.");
  assertValid("The argument of a model middleware's next()", changed, anObject);
  if (live.shown.state !== "nothing") {
    showPiece(live, { type: "retry", error: { code: "hook", message: "A middleware asked again." }, delayMs: 0 });
  }
  const wanted = { ...request, ...changed };
  if (wanted.messages !== request.messages) wanted.messages = Object.freeze(repair(wanted.messages));
  const controller = new AbortController();
  const unwatch = onAbort(wanted.signal, () => controller.abort(wanted.signal.reason));
  hooked.inFlight.add(controller);
  hooked.showing = controller;
  const show = (piece: Piece): void => {
    if (hooked.showing === controller) showPiece(live, piece);
  };
  try {
    hooked.lastReply = toReply(live, await withRetries(live.run, { ...wanted, signal: controller.signal }, show));
  } finally {
    hooked.inFlight.delete(controller);
    unwatch();
  }
  if (live.shown.state === "part") live.shown.state = "whole";
  return hooked.lastReply;
}
