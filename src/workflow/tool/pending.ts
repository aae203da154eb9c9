import { AgentError } from "../../core/error.ts";
import { agentPathOf } from "../../core/messages/results.ts";
import type { Answer, Pending } from "../../core/types/messages.ts";
import { toJson } from "../../core/util/json.ts";
import type { State } from "../../session/log/state.ts";
import { type JobConfig, readJobLog } from "../config.ts";
import { jobOf } from "../log/state.ts";
import { summaryOf, unansweredIn } from "../log/view.ts";
import { answerCalls, denyWait, sendValue } from "../operations.ts";

/** Why the last answer to a wait was not taken, by the wait's name. */
export type Refusals = ReadonlyMap<string, string>;

/** All that a paused job waits for, as calls that a conversation's caller can answer. */
export function pendingOfJob(state: State, refusals: Refusals): Pending[] {
  const waits = summaryOf(state).waits.map(({ name, until, sleep, data }): Pending => {
    const input = toJson({ data, sleep, refused: refusals.get(name) });
    return { type: "result", call: { id: name, name, input }, expiresAt: until };
  });
  const calls = unansweredIn(jobOf(state)).map(({ step, ...each }) => ({
    ...each,
    via: [step, ...(each.via ?? [])],
    agent: `${step}/${agentPathOf(each)}`,
  }));
  return [...waits, ...calls];
}

/** Stores the conversation's answers in the job. The conversation has held them to their deadlines. */
export async function passAnswersOn(config: JobConfig, answers: readonly Answer[], app: unknown): Promise<Refusals> {
  const { steps } = jobOf((await readJobLog(config)).state);
  const sender = { inTime: true, app };
  const refusals = new Map<string, string>();
  const forAgents = answers.filter(({ callId }) => !steps.has(callId));
  await answerCalls(config, forAgents, sender);
  for (const answer of answers.filter(({ callId }) => steps.get(callId)?.type === "wait")) {
    try {
      if ("result" in answer) await sendValue(config, answer.callId, answer.result, sender);
      else await denyWait(config, answer.callId, "reason" in answer ? answer.reason : undefined);
    } catch (error) {
      if (!(error instanceof AgentError) || error.code !== "config") throw error;
      refusals.set(answer.callId, error.message);
    }
  }
  return refusals;
}
