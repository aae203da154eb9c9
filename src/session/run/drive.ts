import type { AgentError } from "../../core/error.ts";
import { linkOf, type Run, type Seams } from "../../core/run/run.ts";
import { start } from "../../core/run/start.ts";
import { addUsage, limitReached } from "../../core/run/usage.ts";
import type { Middleware } from "../../core/types/agent.ts";
import type { Event } from "../../core/types/events.ts";
import type { Message, Usage } from "../../core/types/messages.ts";
import { noop, unlessAborted } from "../../core/util/abort.ts";
import { sendCompacted } from "../compaction/middleware.ts";
import { type Compacted, view } from "../compaction/view.ts";
import { fromStored } from "../log/entries.ts";
import { closedHistory, unstored } from "../log/history.ts";
import type { Log } from "../log/log.ts";
import { type Claim, messageEntries } from "./claim.ts";
import { deletionCheck, type Place, watch } from "./place.ts";
import { type Ended, endOf } from "./result.ts";
import type { Writer } from "./writer.ts";

export interface Driving {
  readonly place: Place;
  readonly log: Log;
  readonly writer: Writer;
  /** Takes the loop's events and its failure, and gives it its stop. */
  readonly outer: Run;
  readonly claimed: Claim;
  readonly app: unknown;
}

/** Runs the agent for a claimed run, and writes ahead of it. It never rejects: a failure is left on the outer run. */
export function drive(driving: Driving): Promise<Ended | undefined> {
  const { place, log, writer, outer, claimed, app } = driving;
  const { record, history, input } = claimed;
  const { boundary, ending } = steering(driving);
  const seams: Seams = {
    session: Object.freeze({ id: place.id }),
    carryOnFrom: record.recoveries > 0 ? record.from : undefined,
    spent: record.recoveries > 0 ? spentOn(history.slice(record.from)) : undefined,
    // A rewind frees a call's id, and a late answer to that call must not find a new one. A nested id begins with it.
    usedCallIds: [...log.state.asked].flatMap((id) => [id, id.replace(/\/.*/s, "")]),
    allowed: (name) => log.state.allowed.has(name),
    starting: (result) => writer.write({ type: "start", result }),
    observe: recorder(driving),
    boundary,
  };
  const options = { ...outer.options, middleware: [ending, ...outer.options.middleware, compacting(driving)] };
  const given = { history, signal: outer.ctx.signal, app };

  if (record.stopped) outer.stop();
  const isDeleted = deletionCheck(place, log);
  const unwatch = watch(place, () => {
    writer.look().catch(noop);
    isDeleted().then((deleted) => deleted && writer.lose(), noop);
  });
  return start(options, input ?? { answers: record.answers.map(fromStored) }, given, seams)
    .result.catch((error: AgentError) => {
      outer.failure ??= error;
      return error.result;
    })
    .finally(unwatch);
}

function spentOn(messages: readonly Message[]): Seams["spent"] {
  const replies = messages.filter((message) => message.role === "assistant");
  let usage: Usage | undefined;
  for (const reply of replies) usage = addUsage(usage, reply.usage ?? { input: 0, output: 0 });
  return { steps: replies.length, usage };
}

/** Stores the end, after a result for each call that is still owed one. If the store fails, the run stays open. */
export async function closeRun(writer: Writer, outer: Run, result: Ended | undefined): Promise<void> {
  let closing: Message[] = [];
  try {
    await writer.commit((state) => {
      closing = unstored(state, closedHistory(state, outer.options));
      return [...messageEntries(closing), endOf(result, outer.failure)];
    });
  } catch (error) {
    if ((error as AgentError).code !== "conflict") await writer.salvage();
    return;
  }
  for (const message of closing) outer.emit({ type: "message", message });
}

/** Stores each settled message once, and passes the events on. */
function recorder({ writer, outer, claimed }: Driving): (event: Event) => void {
  const told = new Map(claimed.history.map((message) => [message.id, message]));
  const written = new Set(claimed.written);
  return (event) => {
    if (event.type === "message") {
      const { message } = event;
      if (repeats(message, told.get(message.id))) return;
      told.set(message.id, message);
      if (!written.delete(message.id)) void writer.write({ type: "message", message });
    }
    if (event.type !== "end") outer.emit(event);
  };
}

/** A middleware's copy of a message is announced again. Stored again, a pause would reopen an answered approval. */
function repeats(message: Message, earlier: Message | undefined): boolean {
  const gist = (each: Message): string =>
    JSON.stringify(each.role === "tool" && each.status === "pending" ? [each.state] : each);
  return earlier !== undefined && gist(earlier) === gist(message);
}

/** Steered input enters at a boundary. Its `message` entry stores it and takes it off the queue, in one write. */
function steering({ log, writer }: Driving): { boundary: Seams["boundary"]; ending: Middleware } {
  let asked = false;
  return {
    async boundary() {
      asked = true;
      await writer.flush();
      await writer.look();
      return log.state.steers;
    },
    // A steer that lands between the last boundary and the end would otherwise wait for the next run.
    ending: {
      async run(messages, next, ctx) {
        const { run } = linkOf(ctx);
        for (let given = messages; ; ) {
          asked = false;
          const result = await next(given);
          if (result?.status !== "completed" || !asked || limitReached(run)) return result;
          // What a middleware has added is announced later, and must be stored before the end.
          const whole =
            result.newMessages?.length > 0 && result.newMessages.every((message) => run.announced.has(message));
          const end = (): Promise<void> =>
            writer.commit(({ steers }) => (whole && steers.length === 0 ? [endOf(result)] : []));
          await unlessAborted(ctx.signal, end).catch(noop);
          if (ctx.signal.aborted || log.state.steers.length === 0 || writer.ended()) return result;
          given = result.messages;
        }
      },
    },
  };
}

function compacting({ place: { compaction }, log: { state }, writer }: Driving): Middleware {
  const save = (compacted: Compacted): Promise<void> => writer.write({ type: "compact", compacted });
  return {
    model(request, next) {
      const current = state.compactions.at(-1);
      if (compaction) return sendCompacted(request, next, current, save, compaction);
      return next({ ...request, messages: view(request.messages, current) });
    },
  };
}
