import type { Agent, AgentError, Answer, Input, Pending, RunOptions, RunResult } from "../core/index.ts";
import { toAgentError } from "../extension/index.ts";
import type { Case } from "./types.ts";
import { noUsage, usageOfRuns } from "./usage.ts";

/** `maxSteps` counts anew after each answer, so it would not stop a model that asks for ever. */
const MAX_PAUSES = 50;

type FailedResult = NonNullable<AgentError["result"]>;

/** All the turns of one case, as one result. `error` says why it did not complete. */
export type Played =
  | { readonly result: RunResult; readonly error?: undefined }
  | { readonly result: RunResult | FailedResult; readonly error: string };

/** Sends a case's turns in order, and answers the calls that wait. It never rejects. */
export async function playCase(agent: Agent, given: Case, options: RunOptions): Promise<Played> {
  const results: (RunResult | FailedResult)[] = [];
  const history = () => results.at(-1)?.messages ?? given.history ?? options.history ?? [];

  async function playTurn(input: Input): Promise<RunResult> {
    let result = await agent.run(input, { ...options, history: history() });
    results.push(result);
    for (let pauses = 0; result.status === "paused" && pauses < MAX_PAUSES; pauses++) {
      const answers = result.pending.map((pending) => answerTo(pending, given));
      if (!answers.every((answer) => answer !== undefined)) break;
      result = await agent.resume(answers, { ...options, history: history() });
      results.push(result);
    }
    return result;
  }

  try {
    for (const input of [given.input, ...(given.followUps ?? [])]) {
      const result = await playTurn(input);
      if (result.status !== "completed") return { result: merge(results), error: whyNotCompleted(result, given) };
    }
    return { result: merge(results) as RunResult };
  } catch (thrown) {
    const error = toAgentError(thrown, "hook", "The run");
    const progress = error.result ?? { ...notStarted(), messages: results.at(-1)?.messages ?? [] };
    return { result: merge([...results, progress]), error: error.message };
  }
}

export function notStarted(): FailedResult {
  return { status: "failed", text: "", messages: [], newMessages: [], pending: [], usage: noUsage(), steps: 0 };
}

function answerTo({ call }: Pending, { answers }: Case): Answer | undefined {
  const answer = answers && Object.hasOwn(answers, call.name) ? answers[call.name] : undefined;
  if (answer === undefined) return undefined;
  return { ...(typeof answer === "boolean" ? { approved: answer } : answer), callId: call.id };
}

function merge(results: readonly (RunResult | FailedResult)[]): RunResult | FailedResult {
  const last = results.at(-1) as RunResult | FailedResult;
  // By id, since a result takes the place of the pending one.
  const added = new Map(results.flatMap(({ newMessages }) => newMessages.map((message) => [message.id, message])));
  return {
    ...last,
    newMessages: [...added.values()],
    // An answered call may end the run with no request, which costs nothing.
    usage: usageOfRuns(results.filter(({ steps, usage }) => steps > 0 || usage.input + usage.output > 0)),
    steps: results.reduce((sum, { steps }) => sum + steps, 0),
  };
}

function whyNotCompleted(result: RunResult, given: Case): string {
  if (result.status === "limit") return `The run reached its ${result.limit} limit.`;
  if (result.status === "refused") return "The model refused to answer.";
  if (result.status === "aborted") return "The run was stopped.";
  const unanswered = result.pending.find((pending) => !answerTo(pending, given));
  if (!unanswered) return `The run paused again after ${MAX_PAUSES} answers in one turn.`;
  const { name } = unanswered.call;
  const example = unanswered.type === "approval" ? "true" : "{ result }";
  return `The run waits for an answer to "${name}". If that is right, give the case answers: { ${name}: ${example} }.`;
}
