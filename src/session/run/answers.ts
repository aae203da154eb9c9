import { configError } from "../../core/error.ts";
import { isFileData } from "../../core/messages/file.ts";
import { toParts } from "../../core/messages/read.ts";
import { readAnswers } from "../../core/tools/answers.ts";
import { resultBrand, type ToolResult, toolResult } from "../../core/tools/tool.ts";
import type { Pending } from "../../core/types/messages.ts";
import { aBoolean, aList, anObject, assertValid } from "../../core/util/check.ts";
import { toJson } from "../../core/util/json.ts";
import { fromStored, type StoredAnswer } from "../log/entries.ts";

/** JSON copies of the caller's answers. Files in a result are complete once `reads` are. */
export function toStored(given: unknown, reads: Promise<unknown>[]): StoredAnswer[] {
  assertValid("answers", given, aList);
  return (given as Record<string, unknown>[]).map((answer) => {
    assertValid("An answer", answer, anObject);
    assertValid('"always" in an answer', answer.always ?? false, aBoolean);
    if (answer.always && answer.approved !== true) throw configError('"always" goes only with approved: true.');
    const { result: given, rich: _, ...rest } = answer;
    const result = isFileData(given) ? toolResult({ content: [given] }) : given;
    const plain = toJson(rest) as unknown as StoredAnswer;
    if (!("result" in answer) || (result === undefined && "approved" in answer)) return plain;
    if (!(resultBrand in Object(result))) return { ...plain, result: toJson(result) };
    const { content, data } = result as ToolResult;
    return {
      ...plain,
      rich: true,
      result: { ...toJson({ data }), content: toParts(content, "tool", "result", reads) },
    };
  });
}

/** Checks the answers, and gives the tools that they approve for good. A sub-agent's tool goes by its whole path. */
export function allowedBy(answers: readonly StoredAnswer[], pending: readonly Pending[]): string[] {
  readAnswers(answers.map(fromStored), pending);
  return pending
    .filter(({ call }) => answers.some(({ callId, always }) => callId === call.id && always))
    .map(({ call, via = [] }) => [...via, call.name].join("/"));
}
