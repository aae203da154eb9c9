import { toMessages } from "../../core/messages/read.ts";
import { childrenOf, type Pause } from "../../core/messages/results.ts";
import type { Spent } from "../../core/run/journal.ts";
import { addUsage, soundUsage } from "../../core/run/usage.ts";
import type { CheckedAnswer } from "../../core/tools/answers.ts";
import type { Json, Message, ToolMessage, Usage } from "../../core/types/messages.ts";
import type { Compacted } from "../compaction/view.ts";
import { addBackgroundCall, applyToBackground, type BackgroundRecord, rewindBackground } from "./background.ts";
import type {
  ChildEntry,
  EndEntry,
  JobEntry,
  MessageEntry,
  RunEntry,
  ScheduleEntry,
  SteerEntry,
  StoredEntry,
} from "./entries.ts";
import {
  childKey,
  cutThread,
  emptyThread,
  isPending,
  markStarted,
  messageWithId,
  putMessage,
  type Thread,
} from "./thread.ts";

/** One run, as the log tells it. */
export interface RunRecord {
  readonly id: string;
  /** The first run of its work: itself, unless it is a recovery. */
  readonly origin: string;
  /** The id of the run whose work it carries on after a crash. */
  readonly recovers: string | undefined;
  readonly startedAt: number | undefined;
  readonly fingerprint: string | undefined;
  readonly answeredBy: Json | undefined;
  /** Who began the work that this run does. A run with no input has the caller of the work that it goes on from. */
  readonly caller: Json | undefined;
  /** Where its messages begin in the conversation. */
  from: number;
  /** Its work was begun by input, and not by answers or `carryOn`. */
  readonly hasInput: boolean;
  /** The scheduled input that it is for. */
  readonly scheduled: ScheduleEntry | undefined;
  /** Its work began by acting on the reply before it. */
  readonly finishesTurn: boolean;
  /** How many times its work has been recovered. */
  readonly recoveries: number;
  /** Its messages, in the order in which they settled. */
  readonly settled: Message[];
  /** Every answer that its work was given. */
  readonly given: readonly CheckedAnswer[];
  stopped: boolean;
  end?: EndEntry;
  /** The run that took over before it ended. */
  next?: RunRecord;
  /** What it had used, if it was left with no end and no recovery. */
  usageWhenCutOff?: Usage;
}

/** All that a log says. Any process that reads the same entries arrives at the same state. */
export interface State extends Thread {
  /** For each message, the caller whose work added it. */
  readonly callers: (Json | undefined)[];
  /** The threads of the child runs under the last reply, at any depth. */
  readonly children: Map<string, Thread>;
  readonly runs: Map<string, RunRecord>;
  /** By idempotency key. */
  readonly keys: Map<string, RunRecord>;
  /** The only run that may write. */
  last: RunRecord | undefined;
  /** What the last run's work has used: in all under "", and each child under its key. */
  readonly spent: Map<string, Spent>;
  /** The open run's answers that have not been turned into a result yet, by call id. */
  readonly answers: Map<string, CheckedAnswer>;
  /** Every answer since the last reply, by call id. */
  readonly turnAnswers: Map<string, CheckedAnswer>;
  steers: readonly SteerEntry[];
  /** The ids of all messages that have been steered in, also those that a rewind has removed. */
  readonly everSteered: Set<string>;
  /** The ids of all calls that have ever waited for an answer. */
  readonly everWaited: Set<string>;
  readonly allowed: Set<string>;
  compactions: readonly Compacted[];
  /** When its run last wrote or, if the entry does not say, when that was read. */
  seenAt: number;
  /** By the id of the result that each got at once. */
  readonly background: Map<string, BackgroundRecord>;
  /** Those whose outcome has not entered the conversation, by the id that its notice will have. */
  readonly unreported: Map<string, BackgroundRecord>;
  /** Every run of a background call, those of calls that a rewind has removed included. */
  readonly backgroundRuns: { readonly callId: string; readonly state: State; readonly run: string }[];
  /** The idempotency keys of answers to background calls, with their fingerprints. */
  readonly answerKeys: Map<string, string | undefined>;
  /** How many outcomes or deadlines in a row have set the model going with no word from a person. */
  chain: number;
  /** Input that waits for its time, by name. */
  readonly schedule: Map<string, ScheduleEntry>;
  /** If there are any, the log is a job's and no conversation. */
  readonly jobEntries: (JobEntry & StoredEntry)[];
}

export function emptyState(): State {
  return {
    ...emptyThread(),
    callers: [],
    children: new Map(),
    runs: new Map(),
    keys: new Map(),
    last: undefined,
    spent: new Map(),
    answers: new Map(),
    turnAnswers: new Map(),
    steers: [],
    everSteered: new Set(),
    everWaited: new Set(),
    allowed: new Set(),
    compactions: [],
    seenAt: 0,
    background: new Map(),
    unreported: new Map(),
    backgroundRuns: [],
    answerKeys: new Map(),
    chain: 0,
    schedule: new Map(),
    jobEntries: [],
  };
}

export function isEmpty({ messages, runs, steers, schedule }: State): boolean {
  return messages.length + runs.size + steers.length + schedule.size === 0;
}

/** The run that is going on, or that was cut off. */
export function openRunOf({ last }: State): RunRecord | undefined {
  return last?.end ? undefined : last;
}

/** Whether the message is in the conversation, or waits to join it. */
export function hasMessage({ positions, steers }: State, id: string): boolean {
  return positions.has(id) || steers.some(({ message }) => message.id === id);
}

/** Stands for a run, where answers were all to background calls and so began none. */
export const NO_RUN = "answered";

export function runWithKey({ keys, answerKeys }: State, key: string | undefined): string | undefined {
  if (key === undefined) return undefined;
  return keys.get(key)?.id ?? (answerKeys.has(key) ? NO_RUN : undefined);
}

/** What others write beside a run is no sign that it is alive. */
const NOT_BY_RUN: readonly string[] = ["steer", "background", "schedule", "unschedule"];

export function apply(state: State, entry: StoredEntry): void {
  const open = openRunOf(state);
  if (!NOT_BY_RUN.includes(entry.type)) state.seenAt = typeof entry.at === "number" ? entry.at : Date.now();
  switch (entry.type) {
    case "run":
      if (!entry.repeated) beginRun(state, entry);
      break;
    case "message":
      addMessage(state, entry);
      break;
    case "start":
      if (open) markStarted(state, entry.result, entry.resumable);
      break;
    case "child":
      applyToChild(state, entry);
      break;
    case "background":
      applyToBackground(state, entry);
      break;
    case "schedule":
      state.schedule.set(entry.name, entry);
      break;
    case "unschedule":
      state.schedule.delete(entry.name);
      break;
    case "job":
      state.jobEntries.push(entry);
      break;
    case "steer":
      state.everSteered.add(entry.message.id);
      if (!hasMessage(state, entry.message.id)) state.steers = [...state.steers, entry];
      break;
    case "compact":
      state.compactions = [...state.compactions, entry.compacted];
      break;
    case "rewind":
      rewind(state, entry.to, entry.byRun);
      break;
    case "end":
      if (state.last && (open || entry.corrects === state.last.id)) state.last.end = entry;
      clear(state.answers);
      // Input that a run hook refused has had its turn too.
      if (open?.scheduled && !entry.unstarted) removeScheduled(state, open.scheduled.message.id);
      break;
    case "stop":
      if (open?.id === entry.run) open.stopped = true;
  }
  for (const key in entry.spent) {
    state.spent.set(key, { steps: state.spent.get(key)?.steps ?? 0, usage: soundUsage(entry.spent[key]) });
  }
}

/** Clearing allocates, and most of these maps are empty at most of a long log's entries. */
function clear(map: Map<string, unknown>): void {
  if (map.size > 0) map.clear();
}

const NO_ANSWERS: readonly CheckedAnswer[] = [];

function beginRun(state: State, entry: RunEntry & StoredEntry): void {
  const { run: id, recovers, answers, allow, caller, key, fingerprint, finishesTurn, at } = entry;
  const open = openRunOf(state);
  const cutOff = recovers ? open : undefined;
  const inherited = cutOff?.given ?? NO_ANSWERS;
  // Answers go on from the last message, whoever has begun a run since and stored nothing.
  const ownCaller = answers ? state.callers.at(-1) : caller;
  const run: RunRecord = {
    id,
    origin: cutOff?.origin ?? id,
    recovers: cutOff?.id,
    startedAt: at,
    fingerprint,
    answeredBy: answers && caller,
    caller: cutOff && !answers ? cutOff.caller : ownCaller,
    from: cutOff?.from ?? state.messages.length,
    hasInput: (cutOff?.hasInput ?? true) && !answers,
    scheduled: entry.scheduled === undefined ? cutOff?.scheduled : state.schedule.get(entry.scheduled),
    finishesTurn: cutOff?.finishesTurn ?? finishesTurn === true,
    recoveries: cutOff ? cutOff.recoveries + 1 : 0,
    settled: [],
    given: answers ? [...inherited, ...answers] : inherited,
    stopped: cutOff?.stopped ?? false,
  };
  if (open) open.next = run;
  if (open && !cutOff) open.usageWhenCutOff = state.spent.get("")?.usage;
  if (key !== undefined && !state.keys.has(key)) state.keys.set(key, run);
  state.runs.set(id, run);
  state.last = run;
  if (!cutOff) {
    clear(state.answers);
    clear(state.spent);
    state.chain = entry.woken && answers ? state.chain + 1 : 0;
  }
  for (const answer of answers ?? NO_ANSWERS) {
    state.answers.set(answer.callId, answer);
    state.turnAnswers.set(answer.callId, answer);
  }
  for (const name of allow ?? []) state.allowed.add(name);
}

function addMessage(state: State, entry: MessageEntry): void {
  const { message } = entry;
  const earlier = messageWithId(state, message.id);
  if (!earlier) state.callers.push(entry.caller ?? state.last?.caller);
  if (!earlier && message.role === "assistant") {
    clear(state.children);
    clear(state.turnAnswers);
    countStep(state, "", message.usage);
  }
  putMessage(state, message);
  state.last?.settled.push(message);
  if (state.steers.length > 0) state.steers = state.steers.filter((steer) => steer.message.id !== message.id);
  if (state.schedule.size > 0) removeScheduled(state, message.id);
  const reported = state.unreported.get(message.id);
  if (reported) state.chain = Math.max(state.chain, reported.chain + 1);
  if (reported) state.unreported.delete(message.id);
  if (entry.background && message.role === "tool") addBackgroundCall(state, message, entry.background);
  if (isPending(earlier)) for (const callId of awaitedBy(earlier)) state.answers.delete(callId);
  if (!isPending(message)) return;
  for (const callId of awaitedBy(message)) state.everWaited.add(callId);
  if (!entry.withoutChildren) addInlineChildren(state, message);
}

function removeScheduled({ schedule }: State, messageId: string): void {
  for (const [name, { message }] of schedule) if (message.id === messageId) schedule.delete(name);
}

function applyToChild(state: State, { child, entry }: ChildEntry): void {
  const thread = state.children.get(child) ?? addChildThread(state, child);
  if (entry.type === "start") markStarted(thread, entry.result, entry.resumable);
  else if (entry.type === "rewind") cutThread(thread, entry.to);
  else {
    const { message } = entry;
    if (message.role === "assistant" && !thread.positions.has(message.id)) countStep(state, child, message.usage);
    putMessage(thread, message);
    if (isPending(message) && !entry.withoutChildren) addInlineChildren(state, message);
  }
}

/** The children before it get a thread too, since one may have stored nothing, and must not hide those after it. */
function addChildThread({ children }: State, key: string): Thread {
  const [, resultId = "", number = 0] = /^(.*)\/(\d{1,6})$/s.exec(key) ?? [];
  for (let index = Number(number) - 1; index >= 0 && !children.has(childKey(resultId, index)); index--) {
    children.set(childKey(resultId, index), emptyThread());
  }
  const thread = emptyThread();
  children.set(key, thread);
  return thread;
}

/** The entry's own `spent`, if it has one, then replaces this sum with one that has failed tries and children in it. */
function countStep({ spent }: State, key: string, usage: Usage | undefined): void {
  const before = spent.get(key);
  spent.set(key, {
    steps: (before?.steps ?? 0) + 1,
    usage: addUsage(before?.usage, soundUsage(usage) ?? { input: 0, output: 0 }),
  });
}

/** Format 1 keeps a paused child's messages inside the pending result. */
function addInlineChildren(state: State, result: ToolMessage): void {
  childrenOf((result.state ?? {}) as Pause).forEach((saved, index) => {
    const thread = emptyThread();
    state.children.set(childKey(result.id, index), thread);
    for (const message of toMessages(saved, "state.saved")) {
      putMessage(thread, message);
      if (isPending(message)) addInlineChildren(state, message);
    }
  });
}

function awaitedBy(result: ToolMessage): string[] {
  return (result.state as Pause | undefined)?.pending?.map(({ call }) => call.id) ?? [result.callId];
}

function rewind(state: State, to: string, byRun: boolean | undefined): void {
  cutThread(state, to);
  state.callers.length = state.messages.length;
  state.compactions = state.compactions.filter((compacted) => state.positions.has(compacted.at));
  rewindBackground(state);
  // Input that still waits was said after the message, and goes with it.
  state.steers = [];
  const open = openRunOf(state);
  if (open && byRun) open.from = state.messages.length;
  else {
    if (open) open.usageWhenCutOff = state.spent.get("")?.usage;
    state.last = undefined;
  }
  for (const map of [state.children, state.answers, state.turnAnswers]) clear(map);
}
