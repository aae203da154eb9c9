import { AgentError, configError } from "../error.ts";
import { isFileData } from "../messages/file.ts";
import { toParts } from "../messages/read.ts";
import type { Pause } from "../messages/results.ts";
import type { Answer, Json, Pending } from "../types/messages.ts";
import { aBoolean, aList, anything, aString, assertValid, checkOptions, type Rules } from "../util/check.ts";
import { frozenJson } from "../util/json.ts";
import type { Job } from "./job.ts";
import { isToolResult, type ToolResult, toolResult } from "./returned.ts";

/** An answer as JSON, which is how a session stores it too. */
export interface CheckedAnswer {
  readonly callId: string;
  readonly approved?: boolean;
  readonly always?: boolean;
  readonly input?: Json;
  readonly reason?: string;
  readonly result?: Json;
  /** `result` holds the `content` and `data` of a `toolResult`. */
  readonly rich?: boolean;
}

interface CopyOptions {
  /** Only a session can keep an approval for later calls. */
  readonly allowAlways?: boolean;
  /** Files in a result are complete once the promises added here have resolved. */
  readonly reads?: Promise<unknown>[];
}

const answerRules: Rules = { callId: aString, approved: aBoolean, input: anything, reason: aString, result: anything };
const sessionAnswerRules: Rules = { ...answerRules, always: aBoolean };

/** Checks each answer's form, and copies it. One wrong answer refuses them all, so nothing runs on half a decision. */
export function copyAnswers(given: unknown, options: CopyOptions = {}): CheckedAnswer[] {
  assertValid("answers", given, aList);
  return Array.from(given as unknown[], (answer) => copyAnswer(answer, options));
}

function copyAnswer(given: unknown, { allowAlways, reads }: CopyOptions): CheckedAnswer {
  checkOptions("an answer", given, allowAlways ? sessionAnswerRules : answerRules, ["callId"]);
  const { result, ...fields } = given as Omit<CheckedAnswer, "result"> & { result?: unknown };
  if (fields.always && fields.approved !== true) throw configError('"always" goes only with approved: true.');
  const copy = frozenJson(fields) as unknown as CheckedAnswer;
  const hasResult = result !== undefined || ("result" in (given as object) && fields.approved === undefined);
  if (!hasResult) return copy;
  const rich = isFileData(result) ? toolResult({ content: [result] }) : result;
  if (!isToolResult(rich)) return { ...copy, result: frozenJson({ result }).result ?? null };
  const content = toParts(rich.content, "tool", "The result's content", reads);
  return { ...copy, rich: true, result: { ...frozenJson({ data: rich.data }), content } as Json };
}

/**
 * Checks that each answer is for a call that waits, and is of the kind that it waits for. `everWaited` tells an answer
 * that came second, which is a conflict, from a mistake.
 */
export function matchAnswers(
  answers: readonly CheckedAnswer[],
  pending: readonly Pending[],
  everWaited?: ReadonlySet<string>,
): void {
  const waiting = new Map(pending.map(({ type, call }) => [call.id, type]));
  const late = answers.find(({ callId }) => !waiting.has(callId) && everWaited?.has(callId));
  if (late) {
    const reason = `no longer waits for the call "${late.callId}": it was answered or closed first. Nothing was run.`;
    throw new AgentError("conflict", `The session ${reason}`);
  }
  const decisions = new Map<string, string>();
  for (const answer of answers) {
    const { callId, approved } = answer;
    const type = waiting.get(callId);
    if (!type) {
      const ids = [...waiting.keys()].join(", ");
      const remedy = ids ? `Answer one of result.pending: ${ids}` : "Pass the paused run's messages as history";
      throw configError(`No call "${callId}" is waiting for an answer. ${remedy}.`);
    }
    const fits =
      "result" in answer
        ? type === "result" && approved === undefined
        : approved === false || (approved === true && type === "approval");
    if (!fits) {
      throw configError(`Answer the call "${callId}" with { callId, ${type === "result" ? "result" : "approved"} }.`);
    }
    const decision = JSON.stringify({ ...answer, always: undefined });
    if ((decisions.get(callId) ?? decision) !== decision) {
      throw configError(`The call "${callId}" has two different answers. Give it one.`);
    }
    decisions.set(callId, decision);
  }
}

export function hasExpired({ expiresAt = Infinity }: Pending): boolean {
  return Date.now() >= expiresAt;
}

/** A denial for each of these whose deadline has passed. */
export function expiredAnswers(pending: readonly Pending[]): CheckedAnswer[] {
  const reason = "Nobody answered in time.";
  return pending.filter(hasExpired).map(({ call }) => ({ callId: call.id, approved: false, reason }));
}

export function assertInTime(answers: readonly CheckedAnswer[], pending: readonly Pending[]): void {
  const expired = byCallId(expiredAnswers(pending));
  const late = answers.find(({ callId }) => expired.has(callId));
  if (late) throw new AgentError("conflict", `The time to answer the call "${late.callId}" is over. Nothing was run.`);
}

/** The answer in the form in which a caller gives it. */
export function toAnswer({ always: _, rich, ...answer }: CheckedAnswer): Answer {
  return (rich ? { ...answer, result: toolResult(answer.result as unknown as ToolResult) } : answer) as Answer;
}

export function byCallId(answers: readonly CheckedAnswer[]): Map<string, CheckedAnswer> {
  return new Map(answers.map((answer) => [answer.callId, answer]));
}

/** Those of `answers` that a pause waits for. */
export function answersTo({ pending }: Pause, answers: ReadonlyMap<string, CheckedAnswer>): CheckedAnswer[] {
  return pending.flatMap(({ call }) => answers.get(call.id) ?? []);
}

/** The answers to what a paused tool waits for whose ids have this prefix, without it. */
export function answersInside({ decision }: Job, prefix: string): CheckedAnswer[] {
  if (decision.type !== "resumed") return [];
  return decision.answers
    .filter(({ callId }) => callId.startsWith(prefix))
    .map((answer) => ({ ...answer, callId: answer.callId.slice(prefix.length) }));
}
