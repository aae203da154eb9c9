import { AgentError, configError, failureOf, toAgentError } from "../error.ts";
import { readInput, textOf, toMessages } from "../messages/read.ts";
import { repair } from "../messages/repair.ts";
import { pendingOf } from "../messages/results.ts";
import { readAnswers } from "../tools/answers.ts";
import type { RunOptions } from "../types/agent.ts";
import type { Outcome, Progress, RunResult } from "../types/events.ts";
import type { Message, MessageInput, ToolMessage } from "../types/messages.ts";
import { after, noop } from "../util/abort.ts";
import { assertValid } from "../util/check.ts";
import { isList, isObject } from "../util/json.ts";
import { loop } from "./loop.ts";
import { adopt, chain } from "./middleware.ts";
import { mergeOptions, type Options, runRules } from "./options.ts";
import { announce, follow, openRun, type Run, type Seams } from "./run.ts";

export interface Started {
  readonly run: Run;
  readonly result: Promise<RunResult>;
}

/** The one way into a run. All that the caller passed is copied before this returns, and it never throws. */
export function start(base: Options, input: unknown, given: RunOptions | undefined, seams: Seams = {}): Started {
  const run = openRun(base, given ?? {}, seams);
  /** The history by id; unset for as long as it has not been read. */
  let old: Map<string, Message> | undefined;
  let looping: Promise<Outcome> | undefined;
  let answered = false;
  let failedOn: readonly MessageInput[] | undefined;

  function isNew(message: Message): boolean {
    const earlier = old?.get(message.id) as ToolMessage | undefined;
    return !earlier || (earlier.status === "pending" && earlier !== message);
  }

  function resultWith<Ending>(ending: Ending): Ending & Progress {
    const newMessages = run.messages.filter(isNew);
    return {
      ...ending,
      text: textOf(newMessages.findLast(({ role }) => role === "assistant")),
      messages: Object.freeze([...run.messages]),
      newMessages: Object.freeze(newMessages),
      pending: pendingOf(run.messages),
      usage: run.usage ?? { input: 0, output: 0 },
      steps: run.steps,
    };
  }

  function announceNew(messages: readonly Message[]): void {
    for (const message of messages) if (isNew(message) && !run.announced.has(message)) announce(run, message);
  }

  /** A copy each time: one error object thrown in two runs must not carry one's messages to the other. */
  function withResult(thrown: unknown): AgentError {
    const error = toAgentError(thrown, "hook", "A middleware or an option's function");
    const copy = new AgentError(error.code, error.message, error);
    copy.stack = error.stack;
    return old ? Object.defineProperty(copy, "result", { value: resultWith({ status: "failed" }) }) : copy;
  }

  function stopped(): RunResult {
    return resultWith<Outcome>(run.outcome ?? { status: "aborted" });
  }

  async function enter(messages: readonly MessageInput[]): Promise<RunResult> {
    if (looping || answered)
      throw configError("A run middleware must await next() before it calls it again or returns.");
    // A second try after a failure goes on from where the first got to, since its tools have run.
    run.messages = messages === run.messages || messages === failedOn ? [...run.messages] : adopt(run, messages);
    run.callIds = new Set(seams.usedCallIds);
    // In a repaired history, each call has a result.
    for (const message of run.messages) if (message.role === "tool") run.callIds.add(message.callId);
    announceNew(run.messages);
    try {
      looping = loop(run);
      const outcome = await looping;
      if (!run.ctx.signal.aborted) return resultWith(outcome);
    } catch (error) {
      failedOn = messages;
      if (!run.ctx.signal.aborted) throw withResult(error);
    } finally {
      looping = undefined;
    }
    if (run.failure) throw withResult(run.failure);
    return stopped();
  }

  async function begin(): Promise<RunResult> {
    const reads: Promise<unknown>[] = [];
    try {
      const history = given?.history == null ? [] : repair(toMessages(given.history, "history", reads));
      run.messages = history;
      old = new Map(history.slice(0, seams.carryOnFrom).map((message) => [message.id, message]));
      for (const message of history) run.announced.add(message);
      if (isObject(input) && "answers" in input) {
        run.answers = readAnswers(input.answers, pendingOf(history), reads);
      } else {
        const added = readInput(input, reads);
        for (const { id } of added) old.delete(id);
        run.messages = repair([...history, ...added]);
      }
      if (given) run.options = mergeOptions(base, given, runRules);
      if (run.messages.length === 0) throw configError("There is nothing to send. Give an input or a history.");
    } catch (error) {
      run.failure = toAgentError(error, "config", "Reading the run's arguments");
      throw run.failure;
    } finally {
      // Only now, so that a signal which has already fired gets this run's own grace and hides no wrong option.
      follow(run, given?.signal);
      if (reads.length > 0) await Promise.all(reads);
    }
    const timeUp = (): void => {
      if (!run.ctx.signal.aborted) run.outcome = { status: "limit", limit: "time" };
      run.stop();
    };
    run.cleanups.push(after(run.options.budget?.ms, timeUp));
    Object.freeze(run.messages);
    const result = await chain<readonly Message[], RunResult>(
      run.options.middleware,
      "run",
      run.ctx,
      enter,
    )(run.messages);
    assertValid("A run middleware's result", result, [
      "the result of next()",
      (value) => isList((value as RunResult)?.messages),
    ]);
    return result;
  }

  async function conduct(): Promise<RunResult> {
    let result: RunResult | undefined;
    try {
      result = await Promise.race([begin(), run.overdue]);
      // A middleware that answered by itself has its messages told too.
      if (result && !looping) announceNew(toMessages(result.newMessages ?? [], "newMessages"));
    } catch (error) {
      if (!run.ctx.signal.aborted) run.failure ??= withResult(error);
    }
    answered = true;
    // A middleware may have returned without waiting for the loop, which must not go on behind a settled run.
    if (looping) {
      run.stop();
      await looping.catch(noop);
    }
    await run.delivered();
    result ??= stopped();
    const { usage, pending } = result;
    const ending = run.failure
      ? { status: "failed" as const, error: failureOf(run.failure) }
      : { status: result.status, ...(result.limit && { limit: result.limit }) };
    run.emit({ type: "end", usage, pending, ...ending });
    await run.close();
    if (run.failure) throw withResult(run.failure);
    return result;
  }

  return { run, result: conduct() };
}
