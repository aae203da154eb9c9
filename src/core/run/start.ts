import { configError, toAgentError } from "../error.ts";
import { readInput, toMessages } from "../messages/read.ts";
import { repair } from "../messages/repair.ts";
import { pendingOf } from "../messages/results.ts";
import { assertInTime, type CheckedAnswer, copyAnswers, expiredAnswers, matchAnswers } from "../tools/answers.ts";
import type { RunOptions } from "../types/agent.ts";
import type { RunResult } from "../types/events.ts";
import type { Message } from "../types/messages.ts";
import { isObject } from "../util/json.ts";
import { applyBudget } from "./budget.ts";
import { childOptions, childStart, ParentLink } from "./child.ts";
import { endRun } from "./end.ts";
import type { RunRequest, RunStart } from "./journal.ts";
import { mergeOptions, type Options, runRules } from "./options.ts";
import { createRun, type Run, type RunSetup, setAgent, stopOnAbort, stopRun, withinGrace } from "./run.ts";
import { runThroughMiddleware } from "./run-middleware.ts";

export interface StartedRun {
  /** `undefined` only if a journal found nothing to do. */
  readonly result: Promise<RunResult | undefined>;
  readonly abort: (reason?: unknown) => void;
}

/** The one way into a run. All that the caller passed is copied before this returns, and it never throws. */
export function startRun(
  base: Options,
  input: unknown,
  given: RunOptions | undefined,
  setup: RunSetup = {},
): StartedRun {
  const parent = ParentLink.take(given);
  const run = createRun(base, given ?? {}, parent ? { ...setup, parent } : setup);
  return { result: runToEnd(run, input, given), abort: (reason) => stopRun(run, reason) };
}

async function runToEnd(run: Run, input: unknown, given: RunOptions | undefined): Promise<RunResult | undefined> {
  let result: RunResult | undefined;
  try {
    result = await withinGrace(run, begin(run, input, given));
  } catch (error) {
    if (!run.signal.aborted) run.failure ??= toAgentError(error, "hook", "A middleware or an option's function");
  }
  return endRun(run, result);
}

async function begin(run: Run, input: unknown, given: RunOptions | undefined): Promise<RunResult | undefined> {
  const { journal, parent } = run.setup;
  const reads: Promise<unknown>[] = [];
  let start: RunStart;
  try {
    start = readArguments(run, input, given, reads);
  } catch (error) {
    run.failure = toAgentError(error, "config", "Reading the run's arguments");
    throw run.failure;
  } finally {
    // Only now, so that a signal which has already fired gets this run's own grace and hides no wrong option.
    stopOnAbort(run, given?.signal);
    if (reads.length > 0) await Promise.all(reads);
  }

  if (journal) {
    const stored = await journal.begin(run, start.request);
    if (!stored || run.phase.name !== "starting") return undefined;
    run.ctx = Object.freeze({ ...run.ctx, app: stored.app });
    start = stored;
    loadHistory(run, start);
    loadRequest(run, start.request);
  } else if (parent && start.request.type === "answers") {
    start = childStart(parent, start);
    loadHistory(run, start);
  }
  const asking = applyBudget(run);
  if (asking) await asking;
  if (run.phase.name !== "starting") return undefined;
  setAgent(run, run.options);
  return runThroughMiddleware(run, start);
}

/** Files that are still being read add their promises to `reads`. A run with a journal gets its history later. */
function readArguments(run: Run, input: unknown, given: RunOptions | undefined, reads: Promise<unknown>[]): RunStart {
  const { journal, parent } = run.setup;
  if (journal && given?.history) {
    throw configError('A session keeps its own history. Leave "history" out, or pass the messages as input.');
  }
  const history = given?.history == null ? [] : repair(toMessages(given.history, "history", reads));
  // Before the input is read, so that the error for a wrong input still carries the conversation.
  if (!journal) loadHistory(run, { history });
  const request: RunRequest =
    isObject(input) && "answers" in input
      ? { type: "answers", answers: copyAnswers(input.answers, { allowAlways: journal !== undefined, reads }) }
      : { type: "input", messages: readInput(input, reads) };
  if (!journal)
    loadRequest(run, request.type === "answers" ? checkedAgainst(history, request.answers, parent) : request);
  if (given) run.options = mergeOptions(run.options, given, runRules);
  if (parent) run.options = childOptions(parent, run.options);
  if (!journal && run.messages.length === 0) throw configError("There is nothing to send. Give an input or a history.");
  return { history, request };
}

/** A child's deadlines are the top run's to keep: an answer that was in time there may reach the child later. */
function checkedAgainst(history: readonly Message[], answers: readonly CheckedAnswer[], parent: unknown): RunRequest {
  const pending = pendingOf(history);
  matchAnswers(answers, pending);
  if (parent) return { type: "answers", answers };
  assertInTime(answers, pending);
  return { type: "answers", answers: [...answers, ...expiredAnswers(pending)] };
}

function loadHistory(run: Run, { history, newFrom, spent }: Omit<RunStart, "request">): void {
  run.messages = [...history];
  run.oldMessages = new Map(history.slice(0, newFrom).map((message): [string, Message] => [message.id, message]));
  for (const message of history) run.announced.add(message);
  run.steps = spent?.steps ?? 0;
  run.usage = spent?.usage;
}

function loadRequest(run: Run, request: RunRequest): void {
  if (request.type === "answers") {
    run.answers = request.answers;
    return;
  }
  for (const { id } of request.messages) run.oldMessages?.delete(id);
  run.messages = repair([...run.messages, ...request.messages]);
}
