import type { AgentError } from "../../core/error.ts";
import { aModel } from "../../core/run/options.ts";
import type { Middleware } from "../../core/types/agent.ts";
import type { AssistantMessage, Message } from "../../core/types/messages.ts";
import type { ModelRequest } from "../../core/types/model.ts";
import { aString, check } from "../../core/util/check.ts";
import { shrink } from "./shrink.ts";
import type { CompactionOptions } from "./summary.ts";
import { type Compacted, estimate, positionOf, tokensIn, view } from "./view.ts";

const MAX_OVERFLOWS = 3;

export function checkCompaction(options: unknown): void {
  check("the compaction options", options, { model: aModel, instructions: aString });
}

/** The tokens that the provider counted for the last reply since the compaction, and an estimate of what followed. */
function reported(messages: readonly Message[], compacted: Compacted | undefined): number {
  const at = messages.findLastIndex((message) => message.role === "assistant" && message.usage);
  const { usage } = (messages[at] ?? {}) as AssistantMessage;
  if (!usage || at <= positionOf(messages, compacted?.at)) return 0;
  return usage.input + usage.output + estimate(messages.slice(at + 1));
}

/** Sends the request in the room that there is: compacted near the model's window, and after an overflow. */
export async function sendCompacted(
  request: ModelRequest,
  next: (request: ModelRequest) => Promise<AssistantMessage>,
  earlier: Compacted | undefined,
  save: (compacted: Compacted) => unknown,
  options: CompactionOptions<never>,
): Promise<AssistantMessage> {
  let current = earlier;
  const sent = (): readonly Message[] => view(request.messages, current);
  async function compactTo(limit: number): Promise<boolean> {
    const smaller = await shrink(request, current, limit, options);
    if (smaller) await save(smaller);
    current = smaller ?? current;
    return smaller !== undefined;
  }

  const window = request.model.contextWindow;
  if (window) {
    const room = window - Math.min(Math.max(window / 5, request.settings.maxOutputTokens ?? 0), window / 2);
    const estimated = estimate(sent());
    const fixed = tokensIn(`${request.instructions}${JSON.stringify(request.tools)}`);
    const size = Math.max(estimated + fixed, reported(request.messages, current));
    // The limit is in estimated tokens of messages, so it is scaled by how far those fall short of the real size.
    if (size > room) await compactTo((room * estimated) / size);
  }
  for (let overflows = 0; ; overflows++) {
    try {
      return await next({ ...request, messages: sent() });
    } catch (error) {
      if ((error as AgentError)?.code !== "context-overflow" || overflows >= MAX_OVERFLOWS) throw error;
      if (!(await compactTo(estimate(sent()) * 0.6))) throw error;
    }
  }
}

/**
 * Compaction for runs without a session. It changes what is sent; the history keeps every message, and the reply that
 * follows a compaction carries it in `state`, so that later runs need not summarise again. List it last.
 */
export function compaction<App = unknown>(given: CompactionOptions<App> = {}): Middleware<App> {
  checkCompaction(given);
  const options = { ...given };
  const carried = (message: Message): Compacted | undefined =>
    message.role === "assistant" ? (message as { state?: { compacted?: Compacted } }).state?.compacted : undefined;
  return {
    async model(request, next) {
      const carrier = request.messages.findLast(carried);
      let made: Compacted | undefined;
      const keep = (compacted: Compacted): void => {
        made = compacted;
      };
      const reply = await sendCompacted(request, next, carrier && carried(carrier), keep, options);
      return made ? { ...reply, state: { compacted: made } } : reply;
    },
  };
}
