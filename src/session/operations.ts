import { configError, toAgentError } from "../core/error.ts";
import { readInput, toMessage } from "../core/messages/read.ts";
import { lapsed, lastTurn, pauseOf, toolMessage } from "../core/messages/results.ts";
import { chain } from "../core/run/middleware.ts";
import { mergeOptions, runRules } from "../core/run/options.ts";
import { buildRequest, optionsFor } from "../core/run/request.ts";
import { follow, openRun } from "../core/run/run.ts";
import type { RunOptions } from "../core/types/agent.ts";
import type { AssistantMessage, Message, ToolCall, UserMessage } from "../core/types/messages.ts";
import type { ModelRequest } from "../core/types/model.ts";
import { noop, unlessAborted } from "../core/util/abort.ts";
import { summariseOld } from "./compaction/shrink.ts";
import type { LogEntry } from "./log/entries.ts";
import { closedHistory } from "./log/history.ts";
import { conflict, type Log, openLog } from "./log/log.ts";
import { isEmpty, openRunOf } from "./log/state.ts";
import { messageEntries } from "./run/claim.ts";
import { enlist, localsOf } from "./run/local.ts";
import { inSteeringOrder, locked, nudge, type Place } from "./run/place.ts";
import { isStranded } from "./run/stranded.ts";

export async function read({ store, id }: Pick<Place, "store" | "id">): Promise<Log> {
  const log = openLog(store, id);
  await log.sync();
  return log;
}

/** A commit reads on from an earlier look by itself, but would take a log that was begun anew for the old one. */
async function reuse(place: Place, earlier: Log | undefined): Promise<Log> {
  return earlier && !(await earlier.deleted()) ? earlier : read(place);
}

export async function steer(place: Place, input: unknown, earlier?: Log): Promise<boolean> {
  const reads: Promise<unknown>[] = [];
  const messages = readInput(input, reads);
  const whole = Promise.all(reads);
  whole.catch(noop);
  if (messages.some(({ role }) => role !== "user")) throw configError("Only a user's input can steer a run.");
  const arriving = localsOf(place).some(({ live }) => !live);
  return inSteeringOrder(place, async () => {
    await whole;
    const log = await reuse(place, earlier);
    await log.commit(({ positions, steers }) => {
      // A repeat of a message with its id is the same steer, and enters once.
      const known = new Set(steers.map(({ id }) => id));
      const fresh = messages.filter(({ id }) => !positions.has(id) && !known.has(id) && known.add(id));
      return fresh.map((message) => ({ type: "steer", message }));
    });
    return arriving || (openRunOf(log.state) !== undefined && !isStranded(log));
  });
}

export async function rewind(place: Place, to: string, earlier?: Log): Promise<UserMessage> {
  let cut: Message | undefined;
  const work = async (): Promise<void> =>
    (await reuse(place, earlier)).commit(({ messages, positions }) => {
      cut = messages[positions.get(to) ?? -1];
      if (cut?.role === "user") return [{ type: "rewind", to }];
      const found = cut ? `the message "${to}" has the role ${cut.role}` : `there is no message "${to}"`;
      throw configError(`rewind() takes the id of a user's message in this session, but ${found}.`);
    });
  await locked(place, work);
  nudge(place);
  return cut as UserMessage;
}

/** Left open in both a copy and its original, one approved payment could be made twice. */
function withoutWaiting(messages: readonly Message[]): Message[] {
  const note = "[denied: this tool call was left with the conversation that this one was copied from]";
  const { at = 0, calls = [] } = lastTurn(messages) ?? {};
  return messages.map((message, index) => {
    if (message.role !== "tool" || message.status !== "pending") return message;
    const call = calls[index - at - 1] as ToolCall;
    // A call that paused midway has done work, and the model must be warned of that in the copy too.
    const midway = pauseOf(message, call).saved !== undefined;
    return midway ? lapsed(message, call) : toolMessage(message.id, call, "denied", note);
  });
}

export async function fork(place: Place, id: string): Promise<void> {
  const { state } = await read(place);
  const messages = withoutWaiting(closedHistory(state, place.options));
  const compactions = state.compactions.map((compacted): LogEntry => ({ type: "compact", compacted }));
  const copy = await read({ ...place, id });
  await copy.commit((target) => {
    if (!isEmpty(target)) throw conflict(id, "exists already. Fork to an unused id.");
    return [...messageEntries(messages), ...compactions];
  });
}

/** The request goes through the agent's model middleware, so that the summary sees no more than the model would. */
export async function compact(place: Place, given: RunOptions | undefined): Promise<boolean> {
  const options = mergeOptions(place.options, given ?? {}, runRules);
  const run = openRun(options, given ?? {}, { session: Object.freeze({ id: place.id }) });
  follow(run, given?.signal);
  const { signal } = run.ctx;

  async function work(): Promise<boolean> {
    const log = await read(place);
    const before = log.state.compactions.at(-1);
    run.messages = closedHistory(log.state, options);
    run.released = true;
    async function instead(request: ModelRequest): Promise<AssistantMessage> {
      const compacted = await summariseOld(request, before, place.compaction || {});
      if (compacted)
        await log.commit(({ positions }) =>
          positions.has(compacted.from as string) ? [{ type: "compact", compacted }] : [],
        );
      return toMessage(
        { role: "assistant", content: compacted?.summary ?? "", finish: "stop" },
        "The summary",
      ) as AssistantMessage;
    }
    try {
      const current = await optionsFor(run, run.messages);
      await chain(current.middleware, "model", run.ctx, instead)(await buildRequest(run, current));
    } catch (error) {
      throw toAgentError(error, "hook", "Compacting");
    }
    return log.state.compactions.at(-1) !== before;
  }

  function hold(): Promise<boolean> {
    const { leave } = enlist(place, undefined, () => run.stop());
    return unlessAborted(signal, work).finally(leave);
  }

  try {
    return (await locked(place, hold, { signal })) ?? false;
  } catch (error) {
    if (signal.aborted) return false;
    throw error;
  } finally {
    await run.close();
  }
}
