import { AgentError } from "../error.ts";
import { repair } from "../messages/repair.ts";
import { childIdPrefix, childrenOf, lastTurn, pendingOf } from "../messages/results.ts";
import { answersInside, toAnswer } from "../tools/answers.ts";
import type { Job } from "../tools/job.ts";
import type { Agent, RunOptions } from "../types/agent.ts";
import type { ToolContext } from "../types/context.ts";
import type { Event, Progress, RunResult } from "../types/events.ts";
import type { Answer, Input, Message } from "../types/messages.ts";
import type { ChildOptions } from "../types/scope.ts";
import { noop } from "../util/abort.ts";
import { assertValid, isFunction, type Rule } from "../util/check.ts";
import type { Journal, RunStart, Spent } from "./journal.ts";
import { isPlainAgent, type Options } from "./options.ts";
import type { Run } from "./run.ts";
import { awaitUsageHooks, spend } from "./usage.ts";

/** The call that a child run works for. Usage goes up this chain, and budgets come down. */
export interface ParentCall {
  readonly run: Run;
  readonly ctx: ToolContext;
  readonly journal: Journal | undefined;
  readonly spent: Spent | undefined;
  /** The path from the top run's first agent to the child, such as "research/". */
  readonly path: string;
}

/** A tool call that is running, and may start children. */
export interface RunningCall {
  readonly run: Run;
  readonly job: Job;
  readonly ctx: ToolContext;
  /** The path from its run's first agent to its tool, such as "toBilling>refund". */
  readonly toolPath: string;
  readonly emitChildEvent: (event: Event) => void;
}

/** Travels in a child's options, through any wrapper around the agent, and shows that wrapper nothing. */
export class ParentLink {
  readonly #call: ParentCall;
  taken = false;

  constructor(call: ParentCall) {
    this.#call = call;
  }

  static take(options: RunOptions | undefined): ParentCall | undefined {
    const link = (options as { parent?: unknown } | undefined)?.parent;
    if (!(link instanceof ParentLink)) return undefined;
    link.taken = true;
    return link.#call;
  }
}

const anAgent: Rule = ["an agent", (value) => isFunction((value as Agent | undefined)?.run)];

export async function runChild(
  call: RunningCall,
  agent: Pick<Agent, "run" | "resume">,
  input: Input,
  { name, onEvent, ...overrides }: ChildOptions = {},
): Promise<RunResult> {
  assertValid("The first argument of runChild()", agent, anAgent);
  const { run, job, ctx } = call;
  const index = job.children.length;
  const label = name ?? (index || "");
  const saved = job.pause && childrenOf(job.pause)[index];
  const child = { path: `${call.toolPath}${label && `:${label}`}/`, messages: saved ? repair(saved) : [] };
  job.children.push(child);

  const path = (run.setup.parent?.path ?? "") + child.path;
  const parent = new ParentLink({ run, ctx, path, ...(await journalFor(call, agent, index, child.messages)) });
  const forward = (event: Event): unknown => {
    call.emitChildEvent(withoutState(event));
    return onEvent?.(event);
  };
  const options = { app: ctx.app, ...overrides, signal: ctx.signal, onEvent: forward, parent };
  let progress: Progress | undefined;
  try {
    const history = child.messages;
    const result = await (history.length > 0
      ? agent.resume(answersFor(job, index, history), { ...options, history })
      : agent.run(input, options));
    progress = result;
    return result;
  } catch (error) {
    if (error instanceof AgentError) progress = error.result;
    throw error;
  } finally {
    if (progress?.messages) child.messages = repair(progress.messages);
    // An agent that was written by hand has counted nothing as it went.
    if (!parent.taken && progress?.usage) {
      spend(run, job.call.name, progress.usage);
      await awaitUsageHooks(run);
    }
  }
}

function answersFor(job: Job, index: number, history: readonly Message[]): Answer[] {
  const waiting = new Set(pendingOf(history).map(({ call }) => call.id));
  // After a crash, the child may have acted on some of them already.
  return answersInside(job, childIdPrefix(job.call.id, index))
    .filter(({ callId }) => waiting.has(callId))
    .map(toAnswer);
}

async function journalFor(
  { run, job }: RunningCall,
  agent: unknown,
  index: number,
  history: readonly Message[],
): Promise<Pick<ParentCall, "journal" | "spent">> {
  const { journal } = run;
  if (!journal) return { journal, spent: undefined };
  if (isPlainAgent(agent)) return { spent: undefined, ...journal.child(job.id, index, history) };
  // Nobody knows what else such an agent does, so after a crash its call is abandoned like that of any other tool.
  // Each of its tools still waits for a write, which is how a run learns that it was taken over.
  const startTool = (): Promise<void> => journal.startTool(job.id, true);
  await startTool();
  const unrecorded: Journal = {
    record: () => true,
    recordUsage: noop,
    startTool,
    isAllowed: (toolPath) => journal.isAllowed(toolPath),
    child: () => ({ journal: unrecorded }),
  };
  return { journal: unrecorded, spent: undefined };
}

/** A child's events go to pages, and a message's `state` is not for them. */
function withoutState(event: Event): Event {
  if (event.type !== "message" || !("state" in event.message)) return event;
  const { state: _, ...message } = event.message;
  return { ...event, message };
}

/** A child's own options, with the parent's middleware that reaches it. */
export function childOptions({ run }: ParentCall, own: Options): Options {
  const inherited = run.agentOptions.middleware.filter(
    (each) =>
      each.reach === "subagents" && !own.middleware.some((it) => it === each || (it.kind && it.kind === each.kind)),
  );
  // Shorter than the parent's, so that the child has settled, and cleared its timers, when the parent gives up.
  const abortGraceMs = Math.min(own.abortGraceMs, run.options.abortGraceMs * 0.8);
  return Object.freeze({ ...own, abortGraceMs, middleware: [...inherited, ...own.middleware] });
}

/** A child that goes on is the same piece of work: its last reply may be its answer. A reply cut short is asked again. */
export function childStart({ spent }: ParentCall, start: RunStart): RunStart {
  const finish = lastTurn(start.history)?.reply.finish;
  return { ...start, spent, newFrom: 0, finishLastTurn: finish !== "aborted" && finish !== "error" };
}
