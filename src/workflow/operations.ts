import { AgentError, configError, messageOf } from "../core/error.ts";
import { assertInTime, type CheckedAnswer, copyAnswers, matchAnswers } from "../core/tools/answers.ts";
import type { Json } from "../core/types/messages.ts";
import { assertValid, isString, type Rule } from "../core/util/check.ts";
import { isList } from "../core/util/json.ts";
import { requestStop } from "../session/coordinator/queue.ts";
import type { LogEntry } from "../session/log/entries.ts";
import type { Log } from "../session/log/log.ts";
import { openRunOf } from "../session/log/state.ts";
import { withCheck } from "../session/scheduler/scheduler.ts";
import { type JobConfig, readJobLog } from "./config.ts";
import { jobConflict, storedError } from "./errors.ts";
import { inJob, type JobEntry } from "./log/entries.ts";
import { type JobState, jobOf } from "./log/state.ts";
import { unansweredIn } from "./log/view.ts";
import { schemaOfWait } from "./replay/dry-run.ts";
import { check, copyOf, isSameJson, parsingOf, throughJson } from "./values.ts";
import { aName } from "./workflow.ts";

// Each of these is one append that needs no lock, and runs nothing. A run acts on what they store.

export interface Sender {
  readonly caller?: Json;
  /** It has been held to its deadline elsewhere. */
  readonly inTime?: boolean;
  /** For the replay that finds a wait's schema. */
  readonly app?: unknown;
}

const someNames: Rule = ["an array of steps' names", (value) => isList(value) && value.every(isString)];
const HOW_ENDED = { complete: "has completed", fail: "has failed", cancel: "was cancelled" };

/** `decide` may throw, and is asked again if another writer gets in first. */
async function append(config: JobConfig, log: Log, decide: (job: JobState) => JobEntry[]): Promise<Log> {
  if (decide(jobOf(log.state)).length === 0) return log;
  await withCheck(config.wake, () => log.commit((state) => decide(jobOf(state)).map(inJob)));
  config.coordinator.notifyWatchers(config.id);
  return log;
}

export function assertSameWorkflow({ workflow, id }: JobConfig, { begin }: JobState): void {
  if (!begin) return;
  if (begin.name !== undefined && workflow.name !== undefined && begin.name !== workflow.name) {
    throw jobConflict(id, `belongs to the workflow "${begin.name}", not to "${workflow.name}". Nothing was run.`);
  }
  if (begin.version === workflow.version) return;
  const [then, now] = [begin, workflow].map(({ version }) =>
    version === undefined ? "no version" : `version ${JSON.stringify(version)}`,
  );
  const remedy = "Finish it with the workflow that began it, or cancel it.";
  throw jobConflict(id, `was begun under ${then}, and this workflow has ${now}. Nothing was run. ${remedy}`);
}

function assertOpen(config: JobConfig, job: JobState): void {
  assertSameWorkflow(config, job);
  if (job.ending) throw jobConflict(config.id, `${HOW_ENDED[job.ending.type]}, so it waits for nothing.`);
}

function asJson(subject: string, value: unknown): Json | undefined {
  try {
    return throughJson(value);
  } catch (error) {
    throw configError(`${subject} must be JSON, but ${messageOf(error)}`);
  }
}

/** Stores the job's input, unless it has begun with the same. */
export async function beginJob(config: JobConfig, given: unknown, { caller }: Sender = {}): Promise<Log> {
  const { workflow, id } = config;
  const input = asJson("A job's input", given);
  const [log, checked] = await Promise.all([readJobLog(config), check(workflow.input, copyOf(input))]);
  return append(config, log, (job) => {
    assertSameWorkflow(config, job);
    // The stored input stays valid, whatever a deploy has done to the schema.
    if (job.begin && isSameJson(input, job.begin.input)) return [];
    if (checked.problem !== undefined) throw configError(`The job's input is not valid: ${checked.problem}`);
    if (job.begin) throw jobConflict(id, "was begun with another input. Give a new job a new id.");
    const { name, version } = workflow;
    return [{ type: "begin", input, ...parsingOf(input, checked.value), name, version, caller }];
  });
}

export async function sendValue(config: JobConfig, name: string, given: unknown, sender: Sender = {}): Promise<Log> {
  assertValid("The name of a wait", name, aName);
  const quoted = JSON.stringify(name);
  const value = asJson(`The value for ${quoted}`, given) ?? null;
  const decide = (job: JobState): JobEntry[] => {
    assertOpen(config, job);
    const step = job.steps.get(name);
    if (step && step.type !== "wait") throw configError(`${quoted} is a flow.${step.type}, and takes no value.`);
    if (job.sent.has(name)) throw jobConflict(config.id, `has a value for ${quoted} already. The first one counts.`);
    const isLate = step?.outcome || (!sender.inTime && Date.now() >= (step?.until ?? Infinity));
    if (isLate) throw jobConflict(config.id, `no longer waits for ${quoted}: its time is over.`);
    return [{ type: "send", step: name, value, caller: sender.caller }];
  };
  const log = await readJobLog(config);
  const job = jobOf(log.state);
  decide(job);
  const app = sender.app ?? (job.begin && (await config.app?.(copyOf(job.begin.caller))));
  const checked = await check(await schemaOfWait(config, log.state, name, app), copyOf(value));
  if (checked.problem !== undefined) throw configError(`The value for ${quoted} is not valid: ${checked.problem}`);
  return append(config, log, decide);
}

/** Has an open wait reject with the code `denied`. One whose time is over is left to time out. */
export async function denyWait(config: JobConfig, name: string, reason = ""): Promise<Log> {
  const error = storedError(new AgentError("denied", `The wait ${JSON.stringify(name)} was denied. ${reason}`.trim()));
  return append(config, await readJobLog(config), (job) => {
    const { phase, until = Infinity } = job.steps.get(name) ?? {};
    return phase === "waiting" && Date.now() < until ? [{ type: "outcome", step: name, error }] : [];
  });
}

export async function answerCalls(config: JobConfig, given: unknown, { caller, inTime }: Sender = {}): Promise<Log> {
  const reads: Promise<unknown>[] = [];
  const answers = copyAnswers(given, { allowAlways: true, reads });
  const [log] = await Promise.all([readJobLog(config), ...reads]);
  return append(config, log, (job) => {
    if (!job.begin) throw configError(`There is no job ${JSON.stringify(config.id)} to answer.`);
    if (answers.length === 0) return [];
    assertOpen(config, job);
    const pending = unansweredIn(job);
    if (pending.length === 0 && !answers.some(({ callId }) => job.everWaited.has(callId))) {
      throw configError("No agent of this job waits for an answer. A flow.wait gets its value from send(name, value).");
    }
    matchAnswers(answers, pending, job.everWaited);
    if (!inTime) assertInTime(answers, pending);
    const steps = new Map(pending.map(({ call, step }) => [call.id, step]));
    return answers.map((answer): JobEntry => {
      const step = steps.get(answer.callId) as string;
      const own: CheckedAnswer = { ...answer, callId: answer.callId.slice(step.length + 1) };
      return { type: "answer", step, answers: [own], caller };
    });
  });
}

/** Opens a failed job again. A second call, as from a double click, finds it open and changes nothing. */
export async function reopenJob(config: JobConfig, abandoned: readonly string[] = []): Promise<Log> {
  assertValid('"abandoned"', abandoned, someNames);
  return append(config, await readJobLog(config), (job) => {
    const { begin, ending, steps } = job;
    if (!begin) throw configError(`There is no job ${JSON.stringify(config.id)} to retry.`);
    assertSameWorkflow(config, job);
    if (ending?.type !== "fail") {
      if (job.wasRetried && ending?.type !== "cancel") return [];
      throw jobConflict(config.id, `${ending ? HOW_ENDED[ending.type] : "has not failed"}, so it cannot be retried.`);
    }
    const isAbandoned = (name: string): boolean =>
      steps.get(name)?.outcome?.abandoned ?? steps.get(name)?.phase === "running";
    const wrong = abandoned.find((name) => !isAbandoned(name));
    if (wrong !== undefined) {
      const choices = [...steps.keys()].filter(isAbandoned).slice(0, 20).join(", ") || "none";
      throw configError(`${JSON.stringify(wrong)} is no abandoned step of this job. Those are: ${choices}.`);
    }
    return [
      { type: "retry", steps: [...new Set([...ending.causes.filter((name) => !isAbandoned(name)), ...abandoned])] },
    ];
  });
}

/** False if there is no such job, or it has completed or was cancelled before. */
export async function cancelJob(config: JobConfig): Promise<boolean> {
  const { coordinator, id } = config;
  const log = await readJobLog(config);
  let cancelled = false;
  await log.commit((state): LogEntry[] => {
    const { ending } = jobOf(state);
    const open = openRunOf(state);
    cancelled = log.length > 0 && (!ending || ending.type === "fail");
    if (!cancelled) return [];
    return [inJob({ type: "cancel" }), ...(open ? [{ type: "stop", run: open.id } as const] : [])];
  });
  if (cancelled) for (const task of coordinator.queue.tasks(id)) requestStop(task);
  coordinator.notifyWatchers(id);
  return cancelled;
}
