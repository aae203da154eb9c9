import { AgentError, toAgentError } from "../error.ts";
import type { Usage } from "../types/messages.ts";
import type { Model, ModelRequest, Piece, Reply } from "../types/model.ts";
import { after, noop, onAbort } from "../util/abort.ts";
import { retrying } from "../util/retry.ts";
import { linkOf } from "./run.ts";
import { demandPrice, priced, soundUsage, spend } from "./usage.ts";

/** A seam on a model that only hands requests to others through `attempt`, which times and counts each of those. */
export const delegates: unique symbol = Symbol.for("isolane.delegates");

/** The models that a model hands its requests to, or else the model itself. */
export function membersOf(model: Model): readonly Model[] {
  return (model as { [delegates]?: readonly Model[] })[delegates] ?? [model];
}

export type Emit = (piece: Piece) => void;

/** One request, counted towards the run's usage. It settles at once on a stop or a silence, even if the model hangs. */
export function attempt(request: ModelRequest, emit: Emit): Promise<Reply> {
  const { signal } = request;
  const model = request.model as Model;
  const { run } = linkOf(request.context);
  const direct = !(delegates in model);
  return new Promise((resolve, reject) => {
    if (signal.aborted) throw signal.reason;
    if (direct) demandPrice(run, model);
    const controller = new AbortController();
    let open = true;
    let used: Usage | undefined;
    let heardAt = Date.now();
    let cancelTimer = noop;

    function close(usage: Usage | undefined): void {
      open = false;
      cancelTimer();
      unwatch();
      if (usage && direct) spend(run, usage);
    }

    function fail(reason: unknown): void {
      if (!open) return;
      close(priced(used, model.price));
      controller.abort(reason);
      reject(reason);
    }

    // One timer that looks at the clock costs far less than a new timer for each piece.
    function watchSilence(): void {
      const { idleTimeoutMs } = run.options;
      const left = heardAt + idleTimeoutMs - Date.now();
      if (left > 0) cancelTimer = after(left, watchSilence);
      else fail(new AgentError("timeout", `"${model.id}" sent nothing for ${idleTimeoutMs} ms (idleTimeoutMs).`));
    }

    function onPiece(piece: Piece): void {
      if (!open) return;
      heardAt = Date.now();
      if (piece.type === "usage") used = soundUsage(piece.usage) ?? used;
      else if (piece.type !== "alive") emit(piece);
    }

    async function generate(): Promise<void> {
      const reply = await model.generate(Object.freeze({ ...request, signal: controller.signal }), onPiece);
      if (!open) return;
      const usage = priced(soundUsage(reply.usage) ?? used, model.price);
      // A reply that reports no usage has an unknown cost, whatever the price.
      close(usage ?? { input: 0, output: 0 });
      resolve({ model: model.id, ...reply, usage });
    }

    const unwatch = onAbort(signal, () => fail(signal.reason));
    if (direct) cancelTimer = after(run.options.idleTimeoutMs, watchSilence);
    generate().catch((error) => fail(toAgentError(error, "provider", `The model "${model.id}"`)));
  });
}

/** Repeats the request, and nothing else, while it fails in a way that may pass. */
export function withRetries(request: ModelRequest, emit: Emit): Promise<Reply> {
  const { retries } = linkOf(request.context).run.options;
  return retrying(() => attempt(request, emit), retries, request.signal, emit);
}
