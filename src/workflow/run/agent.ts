import { AgentError } from "../../core/error.ts";
import { callsOf } from "../../core/messages/read.ts";
import { pendingOf } from "../../core/messages/results.ts";
import { ParentLink } from "../../core/run/child.ts";
import type { Journal } from "../../core/run/journal.ts";
import { isPlainAgent } from "../../core/run/options.ts";
import { spend } from "../../core/run/usage.ts";
import { toAnswer } from "../../core/tools/answers.ts";
import type { RunOptions } from "../../core/types/agent.ts";
import type { ToolContext } from "../../core/types/context.ts";
import type { Event, RunResult } from "../../core/types/events.ts";
import type { Answer, Message } from "../../core/types/messages.ts";
import { noop } from "../../core/util/abort.ts";
import { ThreadJournal } from "../../session/journal/thread-journal.ts";
import { inThread } from "../../session/log/entries.ts";
import { resumableHistory } from "../../session/log/history.ts";
import { storedError } from "../errors.ts";
import type { StepRecord } from "../log/state.ts";
import type { AgentRequest } from "../replay/replay.ts";
import type { RunContext } from "./context.ts";
import { abandoned, outcomeWith } from "./step.ts";

/** Takes an agent step to its stored outcome, or to a pause. Its messages are a child thread of the job's log. */
export async function runAgent(run: RunContext, request: AgentRequest): Promise<void> {
  const { name } = request;
  const { signal } = run.root;
  const earlier = run.job.steps.get(name);
  // Nobody knows what else an agent that was written by hand does.
  if (earlier?.phase === "running" && !isPlainAgent(request.agent)) return run.write(abandoned(name, "was cut off"));
  if (earlier?.retried) await dropFailedReply(run, earlier);
  await run.write({ type: "start", step: name, agent: true });
  if (signal.aborted) return run.write({ type: "again", step: name, unstarted: true });

  const step = run.job.steps.get(name) as StepRecord;
  const used = [...(step.asked?.answers.keys() ?? [])];
  let result: RunResult;
  try {
    result = await callAgent(run, request, step);
  } catch (error) {
    return signal.aborted ? undefined : run.write({ type: "outcome", step: name, error: storedError(error) });
  }
  const { status, text, output, usage, pending } = result;
  if (status === "completed") return run.write(outcomeWith(name, { text, output, usage }));
  if (status === "paused") return run.write({ type: "ask", step: name, pending, used });
  if (signal.aborted) return;
  const reason = status === "limit" ? `it reached its ${result.limit} limit` : `its run was ${status}`;
  const error = new AgentError(status, `The agent of the step ${JSON.stringify(name)} did not finish: ${reason}.`);
  return run.write({ type: "outcome", step: name, error: storedError(Object.assign(error, { limit: result.limit })) });
}

async function callAgent(run: RunContext, request: AgentRequest, step: StepRecord): Promise<RunResult> {
  const { root, writer } = run;
  const { name, agent, input, options } = request;
  const thread = writer.state.children.get(step.key);
  const history = thread ? resumableHistory(writer.state, thread) : [];
  const journal = resumable(run, new ThreadJournal(writer, step.key, history));
  const spent = writer.state.spent.get(step.key);
  const parent = new ParentLink({ run: root, ctx: contextOf(run, step), journal, spent, path: `${name}/` });
  const onEvent = (event: Event): void => run.emit({ type: "agent", name, event: withoutState(event) });
  const given = { app: root.ctx.app, ...options, signal: root.signal, onEvent, parent } as RunOptions;
  const result = await (history.length > 0
    ? agent.resume(answersFor(step, history), { ...given, history })
    : agent.run(input, given));
  if (parent.taken) return result;
  // An agent that was written by hand has stored and counted nothing as it went.
  if (result.status === "paused") for (const message of result.messages) journal.record(message);
  spend(root, name, result.usage);
  return result;
}

/** What the agent's extensions see as the call that began it. `job` tells it from a tool's, as for a trace. */
function contextOf({ root, config }: RunContext, { name, key }: StepRecord): ToolContext {
  const job = Object.freeze({ id: config.id, workflow: config.workflow.name });
  const own = { ...root.ctx, callId: name, idempotencyKey: key, messages: [], emit: noop, job };
  return config.parent?.ctx ?? (Object.freeze(own) as ToolContext);
}

/** After a crash, the agent may have acted on an answer already, and may even wait for something else of that call. */
function answersFor({ asked }: StepRecord, history: readonly Message[]): Answer[] {
  return pendingOf(history).flatMap(({ type, call }) => {
    const isSame = asked?.pending.some((each) => each.call.id === call.id && each.type === type);
    const answer = isSame && asked?.answers.get(call.id);
    return answer ? toAnswer(answer) : [];
  });
}

/** A retry keeps the tools' results, and asks again for an answer that was refused, cut short or wrong. */
async function dropFailedReply({ writer }: RunContext, { key }: StepRecord): Promise<void> {
  const last = writer.state.children.get(key)?.messages.findLast(({ role }) => role === "assistant");
  if (last?.role !== "assistant") return;
  const ranTools = callsOf(last).length > 0 && [undefined, "stop", "tool-calls"].includes(last.finish);
  if (!ranTools) await writer.write(inThread(key, { type: "rewind", to: last.id }));
}

/**
 * A stop closes an agent's open calls and its reply. An interrupted job is to go on, so those stay open in the log.
 * Inside a tool call, the conversation's standing approvals hold too.
 */
function resumable(run: RunContext, journal: Journal): Journal {
  const { root, config } = run;
  return {
    record: (message) => (root.signal.aborted && isCutOff(message)) || journal.record(message),
    recordUsage: (total) => journal.recordUsage(total),
    startTool: (resultId, started) => journal.startTool(resultId, started),
    isAllowed: (path) => journal.isAllowed(path) || !!config.parent?.journal?.isAllowed(config.parent.path + path),
    child(resultId, index, history) {
      const child = journal.child(resultId, index, history);
      return { ...child, journal: resumable(run, child.journal) };
    },
  };
}

function isCutOff(message: Message): boolean {
  if (message.role === "tool") return ["interrupted", "abandoned"].includes(message.status);
  return message.role === "assistant" && message.finish === "aborted";
}

/** Events go to pages, and a paused call's `state` is not for them. */
function withoutState(event: Event): Event {
  if (event.type !== "message" || event.message.role !== "tool" || !event.message.state) return event;
  return { ...event, message: { ...event.message, state: undefined } };
}
