import type { AgentError } from "../../core/error.ts";
import { repair } from "../../core/messages/repair.ts";
import { pendingOf } from "../../core/messages/results.ts";
import { linkOf, type Run, type Seams } from "../../core/run/run.ts";
import { start } from "../../core/run/start.ts";
import { limitReached } from "../../core/run/usage.ts";
import type { Middleware } from "../../core/types/agent.ts";
import type { Event, Progress, RunResult } from "../../core/types/events.ts";
import type { Message } from "../../core/types/messages.ts";
import { noop } from "../../core/util/abort.ts";
import { sendCompacted } from "../compaction/middleware.ts";
import type { Compacted } from "../compaction/view.ts";
import type { EndEntry } from "../log/entries.ts";
import { closedHistory, unstored } from "../log/history.ts";
import type { Log } from "../log/log.ts";
import type { RunRecord } from "../log/state.ts";
import { fromStored } from "./answers.ts";
import { type Claim, messageEntries } from "./claim.ts";
import { type Place, watch } from "./place.ts";
import { openWriter } from "./writer.ts";

export interface Driven {
  /** The loop's own result, also when it failed; the failure is then on the outer run. */
  readonly progress: Promise<RunResult | Progress | undefined>;
  /** The same, once the end is stored, with the results that closing the run added. */
  readonly stored: Promise<RunResult | Progress | undefined>;
}

/** Runs the agent for a claimed run, and writes ahead of it. `outer` takes its events, its failure and its stop. */
export function drive(
  place: Place,
  log: Log,
  outer: Run,
  claim: Claim,
  input: readonly Message[] | undefined,
  app: unknown,
): Driven {
  const { state } = log;
  const record = state.last as RunRecord;
  const writer = openWriter(log, record.id, outer.stop);
  const written = new Set(claim.written);
  let boundaries = 0;

  const seams: Seams = {
    session: Object.freeze({ id: place.id }),
    carryOnFrom: claim.recovers ? record.from : undefined,
    allowed: (name) => state.allowed.has(name),
    starting: (result) => writer.write({ type: "start", result }),
    observe(event: Event) {
      if (event.type === "message" && !written.delete(event.message.id)) {
        void writer.write({ type: "message", message: event.message });
      }
      if (event.type !== "end") outer.emit(event);
    },
    // Being announced stores a steered message and takes it off the queue, in one entry.
    async boundary() {
      boundaries++;
      await writer.commit(() => []);
      await writer.look();
      return state.steers;
    },
  };

  const finishing: Middleware = {
    // A steer that lands between the last boundary and the end would otherwise wait for the next run.
    async run(messages, next, ctx) {
      for (let given = messages; ; ) {
        const before = boundaries;
        const result = await next(given);
        if (result.status !== "completed" || boundaries === before || limitReached(linkOf(ctx).run)) return result;
        await writer.commit(({ steers }) => (steers.length > 0 ? [] : [endOf(result)]));
        if (record.end) return result;
        given = result.messages;
      }
    },
  };
  const { compaction } = place;
  const save = (compacted: Compacted): Promise<void> => writer.write({ type: "compact", compacted });
  const compacting: Middleware[] = compaction
    ? [{ model: (request, next) => sendCompacted(request, next, state.compactions.at(-1), save, compaction) }]
    : [];

  if (record.stopped) outer.stop();
  const unwatch = watch(place, () => void writer.look().catch(noop));
  const options = { ...outer.options, middleware: [finishing, ...outer.options.middleware, ...compacting] };
  const given = { history: claim.history, signal: outer.ctx.signal, app };
  const progress = start(options, input ?? { answers: record.answers.map(fromStored) }, given, seams)
    .result.catch((error: AgentError) => {
      outer.failure ??= error;
      return error.result;
    })
    .finally(unwatch);

  async function close(result: RunResult | Progress | undefined): Promise<RunResult | Progress | undefined> {
    let closing: Message[] = [];
    try {
      await writer.commit(() => {
        if (record.end) return [];
        closing = unstored(state, closedHistory(state));
        return [...messageEntries(closing), endOf(result as RunResult, outer.failure)];
      });
    } catch (error) {
      if ((error as AgentError).code !== "conflict") await writer.salvage();
      closing = closedHistory(state).filter(({ id }) =>
        result?.messages.some((each) => each.id === id && isPlaceholder(each)),
      );
      return result && withClosing(result, closing);
    }
    for (const message of closing) outer.emit({ type: "message", message });
    return result && withClosing(result, closing);
  }

  return { progress, stored: progress.then(close) };
}

function isPlaceholder(message: Message): boolean {
  return message.role === "tool" && message.status === "pending";
}

export function endOf(result: Partial<RunResult> | undefined, failure?: AgentError): EndEntry {
  const { status = "aborted", usage = { input: 0, output: 0 }, limit } = result ?? {};
  if (failure) return { type: "end", status: "failed", usage, error: { code: failure.code, message: failure.message } };
  return { type: "end", status, usage, ...(limit && { limit }) };
}

/** A run that was stopped before its pool began has left calls open, and the session has closed them. */
function withClosing<Result extends Progress>(result: Result, closing: readonly Message[]): Result {
  if (closing.length === 0) return result;
  const closed = (message: Message): Message => closing.find(({ id }) => id === message.id) ?? message;
  const messages = Object.freeze(repair(result.messages.map(closed)));
  const fresh = new Set([...result.newMessages, ...closing].map(({ id }) => id));
  return { ...result, messages, newMessages: messages.filter(({ id }) => fresh.has(id)), pending: pendingOf(messages) };
}
