import { AgentError } from "../error.ts";
import { textOf } from "../messages/read.ts";
import { type LastTurn, lastTurn, pauseOf, resultId, toolMessage } from "../messages/results.ts";
import { answersTo, byCallId } from "../tools/answers.ts";
import { createJob, type Job } from "../tools/job.ts";
import { runPool } from "../tools/pool.ts";
import type { Limit, Outcome } from "../types/events.ts";
import type { ToolMessage } from "../types/messages.ts";
import { noop, unlessAborted } from "../util/abort.ts";
import { complete } from "./output.ts";
import { announce, append, type Run } from "./run.ts";
import { step } from "./step.ts";
import { prepareTurn, type TurnOptions } from "./turn.ts";
import { awaitUsageHooks, limitReached } from "./usage.ts";

/**
 * Asks the model and runs its calls until there is an outcome. Every wait in here ends on an abort, and wherever it
 * returns or throws, `run.messages` is a valid history.
 */
export async function loop(run: Run, finishLastTurn: boolean): Promise<Outcome> {
  const { signal } = run;
  const nextInput = run.journal?.nextInput?.bind(run.journal);
  const open = openTurn(run, finishLastTurn);
  let outcome = open && (await finishTurn(run, await prepareTurn(run, open.at)));
  while (true) {
    if (signal.aborted) return { status: "aborted" };
    if (outcome && outcome.status !== "completed") return outcome;
    const limit = limitReached(run);
    if (limit) return outcome ?? stopAt(run, limit);

    const arrived = nextInput ? await unlessAborted(signal, nextInput) : [];
    if (outcome && arrived.length === 0) return outcome;
    for (const message of [...run.heldBack.splice(0), ...arrived]) append(run, message);

    const options = await prepareTurn(run);
    await step(run, options);
    // A hook that refuses this spending keeps the reply's tools from starting.
    if (run.usageHooks.length > 0) await unlessAborted(signal, () => awaitUsageHooks(run)).catch(noop);
    outcome = await finishTurn(run, options);
  }
}

/** A run may begin in the middle of a turn: after a pause, or after a crash. */
function openTurn(run: Run, finishLastTurn: boolean): LastTurn | undefined {
  const turn = lastTurn(run.messages);
  const open = finishLastTurn || turn?.results.some(({ status }) => status === "pending");
  // A stop that came first leaves the turn as it is, with its calls still waiting.
  return open && !run.signal.aborted ? turn : undefined;
}

/** Settles the last reply's calls, and says whether the run ends there. */
async function finishTurn(run: Run, options: TurnOptions): Promise<Outcome | undefined> {
  const turn = lastTurn(run.messages) as LastTurn;
  const { finish = "stop" } = turn.reply;
  if (finish !== "stop" && finish !== "tool-calls") {
    skipCalls(run, turn);
    if (finish === "error") throw new AgentError("provider", "The model's reply ended in an error.");
    if (finish === "length") return { status: "limit", limit: "length" };
    return { status: finish === "refusal" ? "refused" : "aborted" };
  }
  if (turn.calls.length === 0) return await complete(run, options.output, textOf(turn.reply));

  const results = await runCalls(run, options, turn);
  if (results.some(({ status }) => status === "pending")) return { status: "paused" };
  const ending = results.find(({ name, status }) => status === "ok" && options.tools[name]?.endsRun);
  return ending && complete(run, options.output, textOf(ending));
}

/** Runs the calls that are new or have been answered, and puts each result in its call's place. */
async function runCalls(
  run: Run,
  options: TurnOptions,
  { at, reply, calls, results }: LastTurn,
): Promise<ToolMessage[]> {
  const messages = Object.freeze(run.messages.slice(0, at + 1));
  const given = byCallId(run.answers);
  run.answers = [];
  const jobs = calls.map((call, index): Job | undefined => {
    const earlier = results[index];
    if (!earlier) return createJob(resultId(reply.id, index), call, messages);
    if (earlier.status !== "pending") return undefined;
    const pause = pauseOf(earlier, call);
    const answers = answersTo(pause, given);
    const stillWaits = answers.length === 0 && pause.pending.length > 0 && !pause.started;
    return stillWaits ? undefined : createJob(earlier.id, call, messages, { pause, answers, input: earlier.input });
  });
  const due = jobs.filter((job) => job !== undefined);
  const settled = (await runPool(run, options, due)).values();
  return jobs.map((job, index) => {
    if (job) run.messages[at + 1 + index] = settled.next().value as ToolMessage;
    return run.messages[at + 1 + index] as ToolMessage;
  });
}

function skipCalls(run: Run, { at, reply, calls }: LastTurn): void {
  calls.forEach((call, index) => {
    run.messages[at + 1 + index] = announce(run, toolMessage(resultId(reply.id, index), call, "interrupted"));
  });
}

async function stopAt(run: Run, limit: Limit): Promise<Outcome> {
  if (limit === "steps" && run.options.answerAtLimit) {
    const options = await prepareTurn(run);
    await step(run, { ...options, settings: Object.freeze({ ...options.settings, toolChoice: "none" }) });
    skipCalls(run, lastTurn(run.messages) as LastTurn);
  }
  return { status: "limit", limit };
}
