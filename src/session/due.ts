import { expiredAnswers } from "../core/tools/answers.ts";
import type { Json, Message } from "../core/types/messages.ts";
import { isNotice, outcomeNotice } from "./background/notices.ts";
import { MAX_CHAIN, type SessionConfig } from "./config.ts";
import { isSameCaller } from "./journal/steering.ts";
import { phaseOf } from "./log/background.ts";
import type { ScheduleEntry } from "./log/entries.ts";
import { lastTurnOf, unanswered, unansweredInBackground } from "./log/history.ts";
import { openRunOf, type State } from "./log/state.ts";
import { isPending } from "./log/thread.ts";

/** A run that is due, though nobody has asked for one. */
export type DueRun = { readonly caller: Json | undefined; readonly resultId?: string } & (
  | { readonly type: "expiry" }
  | { readonly type: "scheduled"; readonly scheduled: ScheduleEntry }
  | { readonly type: "notices" }
);

function dueSchedule({ schedule }: State): ScheduleEntry[] {
  return [...schedule.values()].filter(({ runAt }) => runAt <= Date.now()).sort((a, b) => a.runAt - b.runAt);
}

/** Whether the model may be set going again with no word from a person. */
export function isWithinChain({ background }: SessionConfig, { chain }: State): boolean {
  return chain < (background?.maxChain ?? MAX_CHAIN);
}

export function dueRun(config: SessionConfig, state: State): DueRun | undefined {
  if (openRunOf(state)) return undefined;
  if (expiredAnswers(unanswered(state)).length > 0 && isWithinChain(config, state)) {
    return { type: "expiry", caller: state.callers.at(-1) };
  }
  const due = dueSchedule(state);
  const scheduled = due.find(({ message }) => !isNotice(message));
  if (scheduled) return { type: "scheduled", scheduled, caller: scheduled.caller };
  // A notice denies nothing, so it waits behind a call that waits.
  if (lastTurnOf(state).some(isPending) && isAwaitingAnswer(state)) return undefined;
  const ended = [...state.unreported.values()].find((record) => phaseOf(record) === "ended");
  if (ended) return { type: "notices", caller: ended.caller, resultId: ended.id };
  return due[0] && { type: "notices", caller: due[0].caller };
}

function isAwaitingAnswer(state: State): boolean {
  const pending = unanswered(state);
  return pending.length > expiredAnswers(pending).length;
}

/** The outcomes and scheduled notices that are ready to enter a run of this caller. */
export function noticesFor(config: SessionConfig, state: State, caller: Json | undefined): Message[] {
  if (state.unreported.size + state.schedule.size === 0) return [];
  const isOwn = (each: { readonly caller?: Json }): boolean => isSameCaller(config, each.caller, caller);
  const ended = [...state.unreported.values()].filter((record) => phaseOf(record) === "ended" && isOwn(record));
  const scheduled = dueSchedule(state).filter((each) => isNotice(each.message) && isOwn(each));
  return [...ended.map((record) => outcomeNotice(record)), ...scheduled.map(({ message }) => message)];
}

/** The earliest deadline or scheduled time that is still to come. */
export function nextDueTime(state: State): number | undefined {
  const pending = [...unanswered(state), ...[...state.unreported.values()].flatMap(unansweredInBackground)];
  const times = [
    ...pending.map(({ expiresAt }) => expiresAt),
    ...Array.from(state.schedule.values(), ({ runAt }) => runAt),
  ];
  const earliest = times.reduce<number>(
    (least, at = Infinity) => (at > Date.now() ? Math.min(least, at) : least),
    Infinity,
  );
  return earliest === Infinity ? undefined : earliest;
}

/** Whether anything is under way, or could be without an answer or a clock. */
export function hasWork(config: SessionConfig, state: State): boolean {
  if (openRunOf(state) || dueRun(config, state)) return true;
  return [...state.unreported.values()].some((record) => {
    const phase = phaseOf(record);
    return phase === "queued" || phase === "running" || expiredAnswers(unansweredInBackground(record)).length > 0;
  });
}
