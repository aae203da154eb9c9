import { AgentError } from "../../core/error.ts";
import type { Json } from "../../core/types/messages.ts";
import { noop } from "../../core/util/abort.ts";
import type { Log } from "../../session/log/log.ts";
import { withCheck } from "../../session/scheduler/scheduler.ts";
import type { SessionAnswer } from "../../session/session.ts";
import { readJobLog } from "../../workflow/config.ts";
import { jobOf } from "../../workflow/log/state.ts";
import {
  answerCalls,
  assertSameWorkflow,
  beginJob,
  cancelJob,
  reopenJob,
  sendValue,
} from "../../workflow/operations.ts";
import type { JobStatus } from "../../workflow/types.ts";
import { wakeJob } from "../../workflow/wake.ts";
import { asRefusal, errorReply, json, Refusal } from "../replies.ts";
import { eventStream, HEARTBEAT_MS } from "../sse.ts";
import { followJob } from "./follow.ts";
import { type HostedJob, readOwnLog, setGoing, setGoingIfDue } from "./host.ts";
import { hostedStatus, hostedSummary, pageJob, pageJobEvent } from "./view.ts";

/** Stores something that lets a job go on. */
type Write = { readonly caller?: Json } & Readonly<
  | { type: "start"; input: unknown }
  | { type: "send"; name: string; value: unknown }
  | { type: "resume"; answers: readonly SessionAnswer[] }
  | { type: "retry"; abandoned: readonly string[] | undefined }
>;

type Shared = Write | { readonly type: "status" | "cancel" | "delete" };

/** What a page asks of a job, and what the server's own code does. Both are JSON, to travel to a Durable Object. */
export type JobCommand = Shared | { readonly type: "events"; readonly after: string | undefined };
export type JobCall = Shared | { readonly type: "idle" | "recover" };

/** Carries out a call of the server's own code. */
export async function performJobCall(job: HostedJob, call: JobCall): Promise<unknown> {
  const log = await readOwnLog(job);
  switch (call.type) {
    case "status":
      setGoingIfDue(job, log);
      return hostedStatus(log.state);
    case "idle":
      return untilIdle(job, log);
    case "recover":
      return wakeJob(job);
    default:
      return change(job, call);
  }
}

/** Carries out a page's command. It never rejects. */
export function performJobCommand(job: HostedJob, command: JobCommand): Promise<Response> {
  return replyTo(job, command).catch((error) => {
    // What the engine says of a conflict holds only names, and tells a person what to do.
    const isConflict = error instanceof AgentError && error.code === "conflict";
    return errorReply(isConflict ? new Refusal(409, "conflict", error.message) : asRefusal(error), job.report);
  });
}

async function replyTo(job: HostedJob, command: JobCommand): Promise<Response> {
  const log = await readOwnLog(job);
  if (!jobOf(log.state).begin && command.type !== "start" && command.type !== "delete") {
    throw new Refusal(404, "no-job", "There is no such job.");
  }
  switch (command.type) {
    case "status":
      setGoingIfDue(job, log);
      return json(pageJob(hostedStatus(log.state) as JobStatus));
    case "events": {
      const { heartbeatMs, report } = job;
      // The run may be another server's, and silent because that server has died.
      const onHeartbeat = (): void => setGoingIfDue(job, log);
      onHeartbeat();
      const source = (signal: AbortSignal) => followJob(job, log, { after: command.after, signal });
      return eventStream(source, { view: pageJobEvent, heartbeatMs, report, onHeartbeat });
    }
    case "delete":
      await change(job, command);
      return json({ ok: true });
    default:
      await change(job, command);
      await log.sync();
      return json(pageJob(hostedSummary(log.state)));
  }
}

/** It goes on even if the request is dropped. */
function change(job: HostedJob, command: Shared): Promise<unknown> {
  const work = async (): Promise<unknown> => {
    if (command.type === "cancel") return withCheck(job.wake, () => cancelJob(job));
    if (command.type === "delete") return deleteJob(job);
    await write(job, command as Write);
    return setGoing(job);
  };
  const done = work();
  job.keepAlive(done.catch(noop));
  return done;
}

function write(job: HostedJob, command: Write): Promise<unknown> {
  const { caller } = command;
  switch (command.type) {
    case "start":
      return beginJob(job, command.input, { caller });
    case "send":
      return sendValue(job, command.name, command.value, { caller });
    case "resume":
      return answerCalls(job, command.answers, { caller });
    case "retry":
      return reopenJob(job, command.abandoned);
  }
}

/** Cancels the job, and removes its log once its run has let go. */
async function deleteJob(job: HostedJob): Promise<void> {
  const { coordinator, id } = job;
  await cancelJob(job);
  await coordinator.runTask(id, { type: "delete", heartbeat: true }, async () => {
    const log = await readJobLog(job);
    if (log.length === 0) return;
    coordinator.events.drop(log.state.runs.keys());
    await withCheck(job.wake, () => coordinator.store.delete(id));
    coordinator.cache.delete(id);
    coordinator.unsaved.delete(id);
    if (await log.isDeleted()) coordinator.appended(log);
  });
  coordinator.notifyWatchers(id);
}

async function untilIdle(job: HostedJob, log: Log): Promise<JobStatus | undefined> {
  if (!jobOf(log.state).begin) return undefined;
  if (hostedSummary(log.state).status !== "running") return hostedStatus(log.state);
  // A job of another version would never come to rest.
  assertSameWorkflow(job, jobOf(log.state));
  setGoingIfDue(job, log);
  const timer = setInterval(() => setGoingIfDue(job, log), HEARTBEAT_MS);
  try {
    for await (const _ of followJob(job, log));
  } finally {
    clearInterval(timer);
  }
  return log.deleted ? undefined : hostedStatus(log.state);
}
