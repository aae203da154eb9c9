import { agentPathOf, pauseOf, toolMessage } from "../../core/messages/results.ts";
import type { Options } from "../../core/run/options.ts";
import { answersTo, byCallId, type CheckedAnswer, expiredAnswers } from "../../core/tools/answers.ts";
import { createJob, cutOffResult, type Job } from "../../core/tools/job.ts";
import type { Message, Pending, ToolMessage } from "../../core/types/messages.ts";
import { type BackgroundRecord, resultOf } from "../log/background.ts";
import { type AnswerEntry, inBackground, type LogEntry } from "../log/entries.ts";
import { resumableHistory, unanswered, unansweredInBackground } from "../log/history.ts";
import { openRunOf, type State } from "../log/state.ts";

/** The paths of the tools that these answers approve for good. */
export function allowedBy(answers: readonly CheckedAnswer[], pending: readonly Pending[]): string[] | undefined {
  const forGood = byCallId(answers.filter(({ always }) => always));
  const paths = pending.filter(({ call }) => forGood.has(call.id)).map((each) => agentPathOf(each) + each.call.name);
  return paths.length > 0 ? paths : undefined;
}

/** Whether each of the answers is to a background call that waits, or to none that the conversation waits for. */
export function areForBackground(state: State, answers: readonly CheckedAnswer[]): boolean {
  if (state.background.size === 0 || answers.length === 0) return false;
  const own = new Set(unanswered(state).map(({ call }) => call.id));
  return answers.every(({ callId }) => !own.has(callId) && !state.answers.has(callId));
}

/** The entries for those of the answers that are to background calls. They need no run. */
export function backgroundAnswerEntries(
  state: State,
  answers: readonly CheckedAnswer[],
  options: Options,
  sender: Pick<AnswerEntry, "caller" | "key" | "fingerprint" | "expired">,
): LogEntry[] {
  const given = byCallId(answers);
  return [...state.unreported.values()].flatMap((record) => {
    const pending = unansweredInBackground(record);
    const own = answersTo({ pending }, given);
    if (own.length === 0) return [];
    const answered = inBackground(record.id, {
      type: "answer",
      answers: own,
      allow: allowedBy(own, pending),
      ...sender,
    });
    const result = resultOf(record);
    const job = createJob(record.id, record.call, [], { pause: pauseOf(result, record.call), answers: own });
    // A denial needs nothing to run, and so no place among the calls that do.
    if (job.decision.type !== "denied" || openRunOf(record.state)) return answered;
    return [answered, inBackground(record.id, { type: "message", message: cutOffResult(job, options) })];
  });
}

/** Denies each approval of a background call whose deadline has passed. */
export function expiryEntries(state: State, options: Options): LogEntry[] {
  const expired = expiredAnswers([...state.unreported.values()].flatMap(unansweredInBackground));
  return backgroundAnswerEntries(state, expired, options, { expired: true });
}

/** The call as the pool takes it, from wherever it has got to. */
export function jobOf(record: BackgroundRecord, messages: readonly Message[] = []): Job {
  const result = resumableHistory(record.state).at(-1) as ToolMessage;
  const pause = pauseOf(result, record.call);
  const answers = answersTo(pause, record.state.answers);
  return createJob(record.id, record.call, messages, { pause, answers, input: result.input });
}

/** The outcome of a call that goes no further. One that only waited for its own approval is denied. */
export function closingResult(record: BackgroundRecord, options: Options): ToolMessage {
  const result = cutOffResult(jobOf(record), options);
  const waited = result.status === "interrupted" && unansweredInBackground(record).length > 0;
  return waited ? toolMessage(record.id, record.call, "denied") : result;
}
