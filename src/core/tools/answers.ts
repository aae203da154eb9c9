import { configError } from "../error.ts";
import { isFileData } from "../messages/file.ts";
import { toParts } from "../messages/read.ts";
import type { Answer, Pending } from "../types/messages.ts";
import { aBoolean, aList, anything, aString, assertValid, checkOptions, type Rules } from "../util/check.ts";
import { frozenJson, toJson } from "../util/json.ts";
import { resultBrand, type ToolResult, toolResult } from "./tool.ts";

const answerRules: Rules = { callId: aString, approved: aBoolean, input: anything, reason: aString, result: anything };

/** Checked copies. One wrong answer refuses them all, so that nothing runs on half of a decision. */
export function readAnswers(given: unknown, pending: readonly Pending[], reads?: Promise<unknown>[]): Answer[] {
  assertValid("answers", given, aList);
  const answers = new Map<string, Answer>();
  for (const answer of given as Answer[]) {
    checkOptions("an answer", answer, answerRules, ["callId"]);
    const { callId, approved, result } = answer as { callId: string; approved?: boolean; result?: unknown };
    const waiting = pending.find(({ call }) => call.id === callId);
    if (!waiting) {
      const ids = pending.map(({ call }) => call.id).join(", ");
      const remedy = ids ? `Answer one of result.pending: ${ids}` : "Pass the paused run's messages as history";
      throw configError(`No call "${callId}" is waiting for an answer. ${remedy}.`);
    }
    const givesResult = approved === undefined && "result" in answer;
    const fits = waiting.type === "result" ? givesResult || approved === false : approved !== undefined;
    if (!fits || (!givesResult && result !== undefined)) {
      const field = waiting.type === "result" ? "result" : "approved";
      throw configError(`Answer the call "${callId}" with { callId, ${field} }.`);
    }
    const rich = isFileData(result) ? toolResult({ content: [result] }) : (result as ToolResult);
    const copy =
      resultBrand in Object(rich)
        ? { callId, result: copyOf(rich, reads) }
        : (frozenJson({ ...answer, result: givesResult ? (result ?? null) : undefined }) as Answer);
    if (answers.has(callId) && JSON.stringify(answers.get(callId)) !== JSON.stringify(copy)) {
      throw configError(`The call "${callId}" has two different answers. Give it one.`);
    }
    answers.set(callId, copy);
  }
  return [...answers.values()];
}

function copyOf({ content, data }: ToolResult, reads?: Promise<unknown>[]): ToolResult {
  return toolResult({ ...toJson({ data }), content: toParts(content, "tool", "The result's content", reads) });
}
