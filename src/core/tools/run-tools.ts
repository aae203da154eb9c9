import { configError } from "../error.ts";
import { toMessages } from "../messages/read.ts";
import { pauseOf, resultId } from "../messages/results.ts";
import { endBareRun } from "../run/end.ts";
import { callRules, defaults, mergeOptions, type Options, poolRules } from "../run/options.ts";
import { createRun, setAgent, stopOnAbort } from "../run/run.ts";
import type { CallOptions, OptionsArgument, PoolOptions } from "../types/agent.ts";
import type { Answer, Json, Pending, ToolCall, ToolMessage } from "../types/messages.ts";
import type { Tools } from "../types/tools.ts";
import { aList, anObject, aString, assertValid } from "../util/check.ts";
import { deepFreeze, toJson } from "../util/json.ts";
import { answersTo, assertInTime, byCallId, type CheckedAnswer, copyAnswers, matchAnswers } from "./answers.ts";
import { createJob, type Job } from "./job.ts";
import { runPool } from "./pool.ts";

/** The options of `runTools`. */
export type RunToolsOptions<App = unknown> = PoolOptions<App> &
  CallOptions<App> & {
    /** For calls that came back `pending`. */
    readonly answers?: readonly Answer[];
    /** What an earlier `runTools` gave for these calls. Finished ones stay, and a sub-agent goes on from its pause. */
    readonly results?: readonly ToolMessage[];
  };

/**
 * The tool pool by itself, for a loop of your own. Resolves to one tool message for each call, in their order. An
 * `input` may be the model's JSON text. It rejects for wrong arguments or a listener that throws, never for a tool.
 *
 * @example
 * const results = await runTools([{ id: "call_1", name: "weather", input: { city: "Oslo" } }], { weather });
 */
export async function runTools<App = unknown>(
  calls: readonly Readonly<{ id: string; name: string; input: unknown }>[],
  tools: Tools<App>,
  ...[given]: OptionsArgument<App, RunToolsOptions<NoInfer<App>>>
): Promise<ToolMessage[]> {
  assertValid("The calls of runTools()", calls, aList);
  assertValid("The tools of runTools()", tools, anObject);
  const { answers: givenAnswers = [], results = [], ...rest }: RunToolsOptions = (given ?? {}) as RunToolsOptions;
  const options = mergeOptions(defaults(), { ...rest, tools }, { ...poolRules, ...callRules, tools: anObject });
  const reads: Promise<unknown>[] = [];
  const answers = copyAnswers(givenAnswers, { reads });
  const planned = pairWithResults(Array.from(calls, readCall), toMessages(results, "results") as ToolMessage[]);
  checkAnswers(planned, answers, options);
  if (reads.length > 0) await Promise.all(reads);

  const run = createRun(options, rest, {});
  setAgent(run, options);
  stopOnAbort(run, rest.signal);
  const unused = byCallId(answers);
  const jobs = planned.map((each, at) => jobFor(each, resultId(run.ctx.runId, at), unused));
  const due = jobs.filter((job) => job !== undefined);
  const settled = (await runPool(run, options, due)).values();
  await endBareRun(run);
  return jobs.map((job, at) => (job ? settled.next().value : planned[at]?.earlier) as ToolMessage);
}

interface PlannedCall {
  readonly call: ToolCall;
  readonly earlier: ToolMessage | undefined;
}

/** Ids may repeat here, so each result goes to the first call with its id that has none yet. */
function pairWithResults(calls: readonly ToolCall[], results: readonly ToolMessage[]): PlannedCall[] {
  const byId = new Map<string, ToolMessage[]>();
  for (const result of results) byId.set(result.callId, [...(byId.get(result.callId) ?? []), result]);
  return calls.map((call) => ({ call, earlier: byId.get(call.id)?.shift() }));
}

function checkAnswers(planned: readonly PlannedCall[], answers: readonly CheckedAnswer[], options: Options): void {
  const given = byCallId(answers);
  const waiting = planned.flatMap(({ call, earlier }): readonly Pending[] => {
    if (earlier) return earlier.status === "pending" ? pauseOf(earlier, call).pending : [];
    const tool = options.tools[call.name];
    const answer = given.get(call.id);
    // Without its pending result, such a tool would start from nothing and repeat what it has done.
    const restarts =
      tool?.resumable &&
      ((answer?.approved && !tool.needsApproval && !options.needsApproval) ||
        answers.some(({ callId }) => callId.startsWith(`${call.id}/`)));
    if (restarts) {
      throw configError(`The tool "${call.name}" paused midway. To go on, pass what runTools() gave as "results".`);
    }
    return [{ type: !tool?.execute && answer && "result" in answer ? "result" : "approval", call }];
  });
  matchAnswers(answers, waiting);
  assertInTime(answers, waiting);
}

/** Takes the call's answers out of `unused`, since one approval covers one call. `undefined` if it has nothing to do. */
function jobFor({ call, earlier }: PlannedCall, id: string, unused: Map<string, CheckedAnswer>): Job | undefined {
  if (earlier && earlier.status !== "pending") return undefined;
  const pause = earlier && pauseOf(earlier, call);
  const answers = answersTo(pause ?? { pending: [{ type: "approval", call }] }, unused);
  for (const { callId } of answers) unused.delete(callId);
  if (earlier && answers.length === 0) return undefined;
  return createJob(earlier?.id ?? id, call, Object.freeze([]), { pause, answers, input: earlier?.input });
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
