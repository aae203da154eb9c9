import { addUsage } from "../core/run/usage.ts";
import type { AssistantMessage, Finish, Usage } from "../core/types/messages.ts";
import type { Model } from "../core/types/model.ts";

/** The finish of a reply that the provider broke off while its own tools were at work. It never leaves the adapter. */
export const PAUSED = "paused" as Finish;

const MAX_REQUESTS = 10;

/** Sends a paused turn back until it ends, and gives its pieces as one reply. One that never ends counts as cut off. */
export function continuing(model: Model): Model {
  const generate: Model["generate"] = async (request, emit) => {
    let turn: AssistantMessage | undefined;
    let total: Usage | undefined;
    for (let sent = 0; sent < MAX_REQUESTS; sent++) {
      const before = total;
      const reply = (await model.generate(
        turn ? { ...request, messages: [...request.messages, turn] } : request,
        (piece) => {
          if (piece.type !== "usage") return emit(piece);
          total = addUsage(before, piece.usage);
          emit({ type: "usage", usage: total });
        },
      )) as AssistantMessage;
      if (!turn && reply.finish !== PAUSED) return reply;
      turn = { ...turn, ...reply, role: "assistant", content: [...(turn?.content ?? []), ...reply.content] };
      if (turn.finish !== PAUSED) return turn;
    }
    return { ...(turn as AssistantMessage), finish: "length" };
  };
  return Object.freeze({ ...model, generate });
}
