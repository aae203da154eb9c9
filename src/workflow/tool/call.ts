import { AgentError } from "../../core/error.ts";
import { type ParentCall, ParentLink } from "../../core/run/child.ts";
import { agentBrand } from "../../core/run/options.ts";
import { scopeOf } from "../../core/run/scope.ts";
import { pause } from "../../core/tools/pause.ts";
import { toolFailure } from "../../core/tools/returned.ts";
import type { Agent, RunOptions } from "../../core/types/agent.ts";
import type { ToolContext } from "../../core/types/context.ts";
import { noop, sleep } from "../../core/util/abort.ts";
import { Coordinator } from "../../session/coordinator/coordinator.ts";
import type { State } from "../../session/log/state.ts";
import { type AnyWorkflow, type JobConfig, readJobLog } from "../config.ts";
import { carryOn } from "../job.ts";
import { statusOf } from "../log/view.ts";
import { beginJob } from "../operations.ts";
import type { JobEvent, JobResult, JobStep } from "../types.ts";
import { CallStore } from "./call-store.ts";
import { passAnswersOn, pendingOfJob } from "./pending.ts";

/** A sleep that ends this soon is waited out inside the call. A longer one pauses it, with a deadline. */
const SHORT_SLEEP_MS = 60_000;
const MAX_LISTED_STEPS = 50;

/** A job inside a tool call. */
interface Call {
  readonly config: JobConfig;
  readonly store: CallStore;
  readonly ctx: ToolContext;
  readonly onEvent: (event: JobEvent) => unknown;
}

/** Takes the job of a tool call as far as it goes, and gives what the tool returns. */
export async function runInCall(workflow: AnyWorkflow, input: unknown, ctx: ToolContext): Promise<unknown> {
  let returned: unknown;
  async function run(_: unknown, options: RunOptions): Promise<unknown> {
    const call = openCall(workflow, ctx, options);
    returned = await advance(call, input).catch((error) => failure(call, error));
    return { messages: call.store.messages };
  }
  // The job takes the place of a child agent, whose journal, budget and usage it then has. The brand says that it
  // stores what it does, and so may go on after a crash.
  const methods = { run, resume: run };
  await scopeOf(ctx).runChild({ ...methods, [agentBrand]: { methods } } as unknown as Agent, []);
  return returned;
}

function openCall(workflow: AnyWorkflow, ctx: ToolContext, options: RunOptions): Call {
  const parent = ParentLink.take(options) as ParentCall;
  const store = new CallStore((options.history ?? []) as CallStore["messages"], parent.journal);
  const config = { workflow, coordinator: new Coordinator(store), id: ctx.idempotencyKey, pollMs: Infinity, parent };
  function onEvent(event: JobEvent): unknown {
    if (event.type === "agent") return options.onEvent?.(event.event);
    if (event.type === "step") return ctx.emit({ ...event, step: withoutPrivateError(event.step) });
    return event.type === "progress" ? ctx.emit(event) : undefined;
  }
  return { config, store, ctx, onEvent };
}

/** A tool's progress goes to pages as it is, and an error's own words are not for them unless it is `public`. */
function withoutPrivateError(step: JobStep): JobStep {
  const { error } = step;
  return !error || error.public ? step : { ...step, error: { code: error.code, message: "The step failed." } };
}

async function advance(call: Call, input: unknown): Promise<unknown> {
  const { config, store, ctx, onEvent } = call;
  const { app, signal } = ctx;
  // A pause's state is the log's length. If the log has grown since, the answers were stored before a crash.
  const { resumed } = scopeOf(ctx);
  const answers = resumed?.state === store.messages.length ? resumed.answers : [];
  const refusals = await store.batch(async () => {
    if (store.messages.length === 0) await beginJob(config, input);
    return passAnswersOn(config, answers, app);
  });
  while (true) {
    const result = await carryOn(config, await readJobLog(config), { app, signal, onEvent }, {});
    if (result.status === "completed") return result.output;
    if (result.status !== "paused") return stopped(call);
    const ms = timeToSleep(result);
    if (ms > SHORT_SLEEP_MS) break;
    await sleep(ms, signal).catch(noop);
  }
  return pause({ state: store.messages.length, pending: pendingOfJob(await stateOf(call), refusals) });
}

/** `Infinity` if the job waits for anything but sleeps. */
function timeToSleep({ waits, pending }: JobResult): number {
  if (pending.length > 0 || waits.some((wait) => !wait.sleep)) return Infinity;
  return waits.reduce((soonest, { until = Infinity }) => Math.min(soonest, until), Infinity) - Date.now();
}

async function stateOf({ config }: Call): Promise<State> {
  return (await readJobLog(config)).state;
}

async function stopped(call: Call): Promise<unknown> {
  const note = "[abandoned: the workflow was stopped, and its steps may have taken effect]";
  return toolFailure([note, ...(await stepsSoFar(call))], "abandoned");
}

async function failure(call: Call, error: unknown): Promise<unknown> {
  // A store that fails stops the conversation's run too, and the call must stay open to be carried on.
  if (call.ctx.signal.aborted) return stopped(call);
  if (!(error instanceof AgentError)) throw error;
  // The error's own words are for the model. The server keeps a part that is marked `private` from pages.
  const reason = { type: "text", text: ` ${error.message}`, private: true } as const;
  return toolFailure([`[error: the workflow failed (${error.code})]`, reason, ...(await stepsSoFar(call))]);
}

/** A model that calls the tool again starts a new job, and should know what that would repeat. */
async function stepsSoFar(call: Call): Promise<string[]> {
  const steps = statusOf(await stateOf(call))?.steps ?? [];
  const lines = steps.slice(-MAX_LISTED_STEPS).map(({ name, status }) => `${name}: ${status}`);
  if (steps.length > lines.length) lines.unshift(`(${steps.length - lines.length} earlier steps)`);
  return lines.length > 0 ? [`\nIts steps so far:\n${lines.join("\n")}`] : [];
}
