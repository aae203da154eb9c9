import { addUsage } from "../core/run/usage.ts";
import type { AssistantMessage, Finish, Json, Part, Usage } from "../core/types/messages.ts";
import type { Model, ModelRequest, Piece } from "../core/types/model.ts";

/** The finish of a reply that the provider broke off, and wants a further request for. `continuing` replaces it. */
export const PAUSED = "paused" as Finish;

const MAX_REQUESTS = 10;

/** A text that was broken off goes on in the next request's first part. */
function joinedParts(before: readonly Part[], after: readonly Part[]): Part[] {
  const [last, first] = [before.at(-1), after[0]];
  if (last?.type !== "text" || first?.type !== "text" || last.native || first.native) return [...before, ...after];
  return [...before.slice(0, -1), { type: "text", text: last.text + first.text }, ...after.slice(1)];
}

function joined(before: AssistantMessage, after: AssistantMessage): AssistantMessage {
  const native = after.native ?? before.native;
  const data = [before, after].flatMap((reply) => (reply.native?.data ?? []) as Json[]);
  const content = joinedParts(before.content, after.content);
  return { ...before, ...after, content, native: native && { ...native, data } };
}

/**
 * Carries a reply on for as long as it finishes as `PAUSED`, and gives its pieces as one reply. `resume` makes each
 * further request from the first and the reply so far. A reply that takes more than 10 counts as cut off.
 */
export function continuing(
  model: Model,
  resume: (request: ModelRequest, soFar: AssistantMessage) => ModelRequest,
): Model {
  async function carryOn(request: ModelRequest, emit: (piece: Piece) => void): Promise<AssistantMessage> {
    let soFar: AssistantMessage | undefined;
    let total: Usage | undefined;
    for (let sent = 1; ; sent++) {
      const before = total;
      let latest: Usage | undefined;
      const reply = (await model.generate(soFar ? resume(request, soFar) : request, (piece) => {
        if (piece.type !== "usage") return emit(piece);
        latest = piece.usage;
        total = before ? addUsage(before, latest) : latest;
        emit({ type: "usage", usage: total });
      })) as AssistantMessage;
      if (!soFar && reply.finish !== PAUSED) return reply;
      // Each request holds the whole context, so the sum of their tokens says nothing of its size.
      const contextTokens = reply.contextTokens ?? (latest && latest.input + latest.output);
      soFar = { ...(soFar ? joined(soFar, reply) : reply), role: "assistant", contextTokens };
      if (soFar.finish !== PAUSED) return soFar;
      if (sent === MAX_REQUESTS) return { ...soFar, finish: "length" };
    }
  }
  return Object.freeze({ ...model, generate: carryOn });
}
