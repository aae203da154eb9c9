import type { Pause } from "../../core/messages/results.ts";
import type { Json, Message } from "../../core/types/messages.ts";
import type { Compacted } from "../compaction/view.ts";
import type { EndEntry, LogEntry, RunEntry, StoredAnswer } from "./entries.ts";

/** One run, as the log tells it. */
export interface RunRecord {
  readonly id: string;
  /** The first run of its work: itself, unless it is a recovery. */
  readonly origin: string;
  readonly key: string | undefined;
  /** Who began the work that this run does. A resumed or recovered run has that of the run that it goes on from. */
  readonly caller: Json | undefined;
  /** Where its messages begin in the conversation. */
  readonly from: number;
  /** How many times its work has been recovered. */
  readonly recoveries: number;
  /** Its messages, in the order in which they settled. */
  readonly settled: Message[];
  /** Results whose tool has started and not settled. */
  started?: Set<string>;
  /** Stored, and not yet turned into a result. */
  answers: readonly StoredAnswer[];
  /** Every answer that its work was given, as JSON. */
  readonly given: readonly string[];
  stopped: boolean;
  end?: EndEntry;
  /** The run that took over before it ended. */
  next?: RunRecord;
}

/** All that a log says. Any process that reads the same entries arrives at the same state. */
export interface State {
  /** Results lie in the order in which they settled; `repair` puts them in the model's. */
  readonly messages: Message[];
  readonly positions: Map<string, number>;
  readonly runs: Map<string, RunRecord>;
  /** The only run that may write. */
  last: RunRecord | undefined;
  /** The caller of the last run that stored a message. One whose input was refused does not count. */
  author: Json | undefined;
  steers: readonly Message[];
  /** The ids of all calls that have ever waited for an answer. */
  readonly asked: Set<string>;
  readonly allowed: Set<string>;
  compactions: readonly Compacted[];
}

export function emptyState(): State {
  return {
    messages: [],
    positions: new Map(),
    runs: new Map(),
    last: undefined,
    author: undefined,
    steers: [],
    asked: new Set(),
    allowed: new Set(),
    compactions: [],
  };
}

export function isEmpty({ messages, runs, steers }: State): boolean {
  return messages.length + runs.size + steers.length === 0;
}

/** The run that is going on, or that was cut off. */
export function openRunOf({ last }: State): RunRecord | undefined {
  return last?.end ? undefined : last;
}

export function apply(state: State, entry: LogEntry): void {
  const open = openRunOf(state);
  if (entry.type === "run") beginRun(state, entry);
  else if (entry.type === "message") settle(state, entry.message);
  else if (open && entry.type === "start") open.started = (open.started ?? new Set<string>()).add(entry.result);
  else if (entry.type === "steer") state.steers = [...state.steers, entry.message];
  else if (entry.type === "compact") state.compactions = [...state.compactions, entry.compacted];
  else if (entry.type === "rewind") rewind(state, entry.to);
  else if (open && entry.type === "end") open.end = entry;
  else if (open && entry.type === "stop") open.stopped ||= entry.run === open.id;
}

/** Most runs have no answers, and a long log has thousands of runs. */
const NONE: readonly never[] = [];
const joined = <T>(first: readonly T[] = NONE, second?: readonly T[]): readonly T[] =>
  second ? [...first, ...second] : first;

function beginRun(state: State, { run: id, recovers, answers, allow = [], caller, key }: RunEntry): void {
  const open = openRunOf(state);
  const cutOff = recovers ? open : undefined;
  const run: RunRecord = {
    id,
    origin: cutOff?.origin ?? id,
    key,
    caller: recovers || answers ? state.author : caller,
    from: cutOff?.from ?? state.messages.length,
    recoveries: cutOff ? cutOff.recoveries + 1 : 0,
    settled: [],
    started: cutOff?.started && new Set(cutOff.started),
    answers: joined(cutOff?.answers, answers),
    given: joined(
      cutOff?.given,
      answers?.map((answer) => JSON.stringify(answer)),
    ),
    stopped: cutOff?.stopped ?? false,
  };
  if (open) open.next = run;
  state.runs.set(id, run);
  state.last = run;
  for (const name of allow) state.allowed.add(name);
}

function settle(state: State, message: Message): void {
  const at = state.positions.get(message.id) ?? state.messages.length;
  const earlier = state.messages[at];
  state.messages[at] = message;
  state.positions.set(message.id, at);
  if (state.steers.length > 0) state.steers = state.steers.filter(({ id }) => id !== message.id);
  for (const callId of awaitedBy(message)) state.asked.add(callId);
  const run = state.last;
  if (!run) return;
  state.author = run.caller;
  run.settled.push(message);
  run.started?.delete(message.id);
  if (earlier) run.answers = run.answers.filter(({ callId }) => !awaitedBy(earlier).includes(callId));
}

function awaitedBy(message: Message): string[] {
  if (message.role !== "tool" || message.status !== "pending") return [];
  return (message.state as Pause | undefined)?.pending?.map(({ call }) => call.id) ?? [message.callId];
}

function rewind(state: State, to: string): void {
  const at = state.positions.get(to);
  if (at === undefined) throw new Error(`it rewinds to "${to}", which is not in the conversation`);
  for (const { id } of state.messages.splice(at)) state.positions.delete(id);
  state.compactions = state.compactions.filter((compacted) => state.positions.has(compacted.at));
  // Input that still waits was said after the message, and goes with it.
  state.steers = [];
  state.last = undefined;
}
