import { AgentError } from "../error.ts";
import { textOf } from "../messages/read.ts";
import { answersTo, lastTurn, pauseOf, resultId, type Turn, toolMessage } from "../messages/results.ts";
import type { Job } from "../tools/call.ts";
import { runPool } from "../tools/pool.ts";
import type { Limit, Outcome } from "../types/events.ts";
import type { ToolMessage } from "../types/messages.ts";
import { unlessAborted } from "../util/abort.ts";
import type { Options } from "./options.ts";
import { complete } from "./output.ts";
import { optionsFor } from "./request.ts";
import { announce, append, type Run } from "./run.ts";
import { step } from "./step.ts";
import { limitReached } from "./usage.ts";

/**
 * Asks the model and runs its calls until there is an outcome. Every wait in here ends on an abort, and wherever it
 * returns or throws, `run.messages` is a valid history.
 */
export async function loop(run: Run): Promise<Outcome> {
  const { signal } = run.ctx;
  const open = openTurn(run);
  let outcome = open && (await finishTurn(run, await optionsFor(run, run.messages.slice(0, open.at))));
  while (true) {
    if (signal.aborted) return { status: "aborted" };
    if (outcome && outcome.status !== "completed") return outcome;
    const limit = limitReached(run);
    if (limit) return outcome ?? stopAt(run, limit);

    const arrived = run.seams.boundary ? await unlessAborted(signal, run.seams.boundary) : [];
    if (outcome && arrived.length === 0) return outcome;
    for (const message of [...run.deferred.splice(0), ...arrived]) append(run, message);

    const options = await optionsFor(run, run.messages);
    await step(run, options);
    outcome = await finishTurn(run, options);
  }
}

/** A run may begin in the middle of a turn: after a pause, or after a crash. */
function openTurn(run: Run): Turn | undefined {
  const turn = lastTurn(run.messages);
  const open = turn?.results.some(({ status }) => status === "pending") || run.seams.carryOnFrom !== undefined;
  // A stop that came first leaves the turn as it is, with its calls still waiting.
  return open && !run.ctx.signal.aborted ? turn : undefined;
}

/** Settles the last reply's calls, and says whether the run ends there. */
async function finishTurn(run: Run, options: Options): Promise<Outcome | undefined> {
  const turn = lastTurn(run.messages) as Turn;
  const { finish = "stop" } = turn.reply;
  if (finish !== "stop" && finish !== "tool-calls") {
    skipCalls(run, turn);
    if (finish === "error") throw new AgentError("provider", "The model's reply ended in an error.");
    return finish === "length"
      ? { status: "limit", limit: finish }
      : { status: finish === "refusal" ? "refused" : finish };
  }
  if (turn.calls.length === 0) return await complete(run, options.output, textOf(turn.reply));

  const results = await runCalls(run, options, turn);
  if (results.some(({ status }) => status === "pending")) return { status: "paused" };
  const ending = results.find(({ name, status }) => status === "ok" && options.tools[name]?.endsRun);
  return ending && complete(run, options.output, textOf(ending));
}

/** Runs the calls that are new or have been answered, and puts each result in its call's place. */
async function runCalls(run: Run, options: Options, { at, reply, calls, results }: Turn): Promise<ToolMessage[]> {
  const messages = Object.freeze(run.messages.slice(0, at + 1));
  const jobs = calls.map((call, index): Job | undefined => {
    const earlier = results[index];
    if (!earlier) return { id: resultId(reply.id, index), call, messages };
    if (earlier.status !== "pending") return undefined;
    const pause = pauseOf(earlier, call);
    const answers = answersTo(pause, run.answers);
    return answers.length > 0 || pause.pending.length === 0
      ? { id: earlier.id, call, messages, pause, answers, edited: earlier.input }
      : undefined;
  });
  run.answers = [];
  const settled = (
    await runPool(
      run,
      options,
      jobs.filter((job) => job !== undefined),
    )
  ).values();
  return jobs.map((job, index) => {
    if (job) run.messages[at + 1 + index] = settled.next().value as ToolMessage;
    return run.messages[at + 1 + index] as ToolMessage;
  });
}

function skipCalls(run: Run, { at, reply, calls }: Turn): void {
  calls.forEach((call, index) => {
    run.messages[at + 1 + index] = announce(run, toolMessage(resultId(reply.id, index), call, "interrupted"));
  });
}

async function stopAt(run: Run, limit: Limit): Promise<Outcome> {
  if (limit === "steps" && run.options.answerAtLimit) {
    const options = await optionsFor(run, run.messages);
    await step(run, { ...options, settings: Object.freeze({ ...options.settings, toolChoice: "none" }) });
    skipCalls(run, lastTurn(run.messages) as Turn);
  }
  return { status: "limit", limit };
}
