import { resultId } from "../messages/results.ts";
import { callRules, defaults, mergeOptions, poolRules } from "../run/options.ts";
import { follow, openRun } from "../run/run.ts";
import type { CallOptions, OptionsArgument, PoolOptions } from "../types/agent.ts";
import type { Answer, Json, Pending, ToolCall, ToolMessage } from "../types/messages.ts";
import type { Tools } from "../types/tools.ts";
import { aList, anObject, aString, assertValid } from "../util/check.ts";
import { deepFreeze, toJson } from "../util/json.ts";
import { readAnswers } from "./answers.ts";
import type { Job } from "./call.ts";
import { runPool } from "./pool.ts";

export type RunToolsOptions<App = unknown> = PoolOptions<App> &
  CallOptions<App> & {
    /** For calls that came back `pending`. */
    readonly answers?: readonly Answer[];
  };

/**
 * The tool pool by itself, for a loop of your own. Resolves to one tool message for each call, in their order. An
 * `input` may be the model's JSON text. It rejects for wrong arguments or a listener that throws, never for a tool.
 */
export async function runTools<App = unknown>(
  calls: readonly Readonly<{ id: string; name: string; input: unknown }>[],
  tools: Tools<App>,
  ...[given]: OptionsArgument<App, RunToolsOptions<NoInfer<App>>>
): Promise<ToolMessage[]> {
  assertValid("The calls of runTools()", calls, aList);
  assertValid("The tools of runTools()", tools, anObject);
  const { answers: givenAnswers = [], ...rest }: RunToolsOptions = (given ?? {}) as RunToolsOptions;
  const options = mergeOptions(defaults(), { ...rest, tools }, { ...poolRules, ...callRules, tools: anObject });
  assertValid("answers", givenAnswers, aList);
  const copies = Array.from(calls, readCall);
  const waiting = copies.map((call): Pending => {
    const tool = options.tools[call.name];
    const wantsResult =
      !tool?.execute && givenAnswers.some((answer) => answer?.callId === call.id && "result" in answer);
    return { type: wantsResult ? "result" : "approval", call };
  });
  const reads: Promise<unknown>[] = [];
  const answers = readAnswers(givenAnswers, waiting, reads);
  if (reads.length > 0) await Promise.all(reads);

  const run = openRun(options, rest, {});
  follow(run, rest.signal);
  const messages = Object.freeze([]);
  const jobs = copies.map((call, at): Job => {
    // Ids may repeat here, and one approval covers one call.
    const own = answers.findIndex((answer) => answer.callId === call.id);
    return { id: resultId(run.ctx.runId, at), call, messages, answers: own < 0 ? [] : answers.splice(own, 1) };
  });
  const results = await runPool(run, options, jobs);
  await run.close();
  if (run.failure) throw run.failure;
  return results;
}

function readCall(call: Readonly<{ id: string; name: string; input: unknown }>, at: number): ToolCall {
  assertValid(`calls[${at}]`, call, anObject);
  assertValid(`calls[${at}].id`, call.id, aString);
  assertValid(`calls[${at}].name`, call.name, aString);
  let input: Json;
  try {
    input = deepFreeze(toJson(call.input ?? {}));
  } catch {
    // Passed on as it is, it fails in band, like any other input that cannot be read.
    input = call.input as Json;
  }
  return { id: call.id, name: call.name, input };
}
