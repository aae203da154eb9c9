import type { AgentError, AssistantMessage, Message, Middleware, ModelRequest } from "../../core/index.ts";
import { checkOptions, rules, scopeOf } from "../../extension/index.ts";
import { shrink } from "./shrink.ts";
import type { CompactionOptions } from "./summary.ts";
import { type Compacted, estimate, positionOf, tokensIn, view } from "./view.ts";

const MAX_OVERFLOWS = 3;

export function checkCompaction(options: unknown): void {
  checkOptions("the compaction options", options, { model: rules.model, instructions: rules.string });
}

/** The tokens that the provider counted for the last reply, and an estimate of what followed. */
function reportedSize(sent: readonly Message[]): number {
  const at = sent.findLastIndex((message) => message.role === "assistant" && message.usage);
  const { usage, contextTokens } = (sent[at] ?? {}) as AssistantMessage;
  if (!usage) return 0;
  // The usage of a reply that took several requests is their sum, and not the size of any one.
  const size = Number.isFinite(contextTokens) ? (contextTokens as number) : usage.input + usage.output;
  return size + estimate(sent.slice(at + 1));
}

/** If the request is near the model's window, the estimated tokens of messages that there is room for. */
function roomIfNearWindow(request: ModelRequest, current: Compacted | undefined): number | undefined {
  const window = request.model.contextWindow;
  if (!window) return undefined;
  // Waits for some growth. If the instructions or one message fill the window, each step would otherwise compact again.
  const since = request.messages.slice(positionOf(request.messages, current?.at) + 1);
  if (current && estimate(since) < window / 10) return undefined;
  const sent = view(request.messages, current);
  const room = window - Math.min(Math.max(window / 5, request.settings.maxOutputTokens ?? 0), window / 2);
  const estimated = estimate(sent);
  const fixed = tokensIn(`${request.instructions ?? ""}${JSON.stringify(request.tools)}`);
  const size = Math.max(estimated + fixed, reportedSize(sent));
  // The caller counts in estimated tokens, so the room is scaled by how far the estimate falls short of the real size.
  return size > room ? (room * estimated) / size : undefined;
}

/** Sends the request in the room that there is: compacted near the model's window, and after an overflow. */
async function sendCompacted(
  request: ModelRequest,
  next: (request: ModelRequest) => Promise<AssistantMessage>,
  earlier: Compacted | undefined,
  save: (compacted: Compacted) => unknown,
  options: CompactionOptions<never>,
): Promise<AssistantMessage> {
  let current = earlier;
  // A run in which a summary has failed asks for another only after an overflow.
  const run = scopeOf(request.context).state(sendCompacted, () => ({ summaryFailed: false }));
  const sent = (): readonly Message[] => view(request.messages, current);
  async function compactTo(limit: number, overflowed: boolean): Promise<boolean> {
    const { smaller, failed } = await shrink(request, current, { limit, overflowed }, options);
    if (failed) run.summaryFailed = true;
    if (smaller) await save(smaller);
    current = smaller ?? current;
    return smaller !== undefined;
  }

  const limit = run.summaryFailed ? undefined : roomIfNearWindow(request, current);
  if (limit !== undefined) await compactTo(limit, false);
  for (let overflows = 0; ; overflows++) {
    try {
      return await next({ ...request, messages: sent() });
    } catch (error) {
      if ((error as AgentError)?.code !== "context-overflow" || overflows >= MAX_OVERFLOWS) throw error;
      if (!(await compactTo(estimate(sent()) * 0.6, true))) throw error;
    }
  }
}

/** Where a session keeps its compactions. */
export interface CompactionStore {
  latest(): Compacted | undefined;
  save(compacted: Compacted): Promise<void>;
}

/** With `false` it makes no compaction, and still applies the latest that was stored. */
export function compactingMiddleware(store: CompactionStore, options: CompactionOptions<never> | false): Middleware {
  return {
    model(request, next) {
      if (options) return sendCompacted(request, next, store.latest(), store.save, options);
      return next({ ...request, messages: view(request.messages, store.latest()) });
    },
  };
}

/**
 * Compaction for runs without a session. It changes what is sent; the history keeps every message, and the reply that
 * follows a compaction carries it in `state`, so that later runs need not summarise again. List it last.
 *
 * @example
 * const assistant = agent({ model, middleware: [compaction({ model: cheaperModel })] });
 */
export function compaction<App = unknown>(given: CompactionOptions<App> = {}): Middleware<App> {
  checkCompaction(given);
  const options = { ...given };
  const storedOn = (message: Message): Compacted | undefined =>
    message.role === "assistant" ? (message as { state?: { compacted?: Compacted } }).state?.compacted : undefined;
  return {
    async model(request, next) {
      const latest = request.messages.findLast(storedOn);
      let made: Compacted | undefined;
      const keep = (compacted: Compacted): void => {
        made = compacted;
      };
      const reply = await sendCompacted(request, next, latest && storedOn(latest), keep, options);
      return made ? { ...reply, state: { compacted: made } } : reply;
    },
  };
}
