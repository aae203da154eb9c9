import { configError } from "../../core/error.ts";
import { repair } from "../../core/messages/repair.ts";
import type { Json, Message } from "../../core/types/messages.ts";
import type { LogEntry, RunEntry, StoredAnswer } from "../log/entries.ts";
import { closedHistory, resumableHistory, unstored, waiting } from "../log/history.ts";
import { conflict, type Log } from "../log/log.ts";
import { openRunOf, type State } from "../log/state.ts";
import { allowedBy } from "./answers.ts";
import { strandedIn } from "./place.ts";

/** What a caller asks of a session. With neither input nor answers, it is a recovery. */
export interface Ask {
  readonly input?: readonly Message[];
  readonly answers?: readonly StoredAnswer[];
  readonly caller?: Json;
  readonly key?: string;
}

/** What a run that now holds the log starts from. */
export interface Claim {
  readonly history: readonly Message[];
  /** It takes over from a run that was cut off. */
  readonly recovers: boolean;
  /** The ids of messages that went into the log with the claim. */
  readonly written: ReadonlySet<string>;
}

export function messageEntries(messages: readonly Message[]): LogEntry[] {
  return messages.map((message) => ({ type: "message", message }));
}

/** Gives each call that the open run owes a result the one that it is left with. */
export function closingEntries(state: State): LogEntry[] {
  return messageEntries(unstored(state, closedHistory(state)));
}

export function runWithKey({ runs }: State, key: string | undefined): string | undefined {
  return key === undefined ? undefined : [...runs.values()].find((run) => run.key === key)?.id;
}

/**
 * Makes `run` the one that may write, in a single append with its answers or, if `withInput`, its input. Gives
 * `undefined` if there is nothing to do: no run to recover, or one with this key has begun already.
 */
export async function claim(log: Log, run: string, ask: Ask, withInput: boolean): Promise<Claim | undefined> {
  const stranded = strandedIn(log.store).get(log.id);
  if (stranded) {
    await log.commit((state) => (openRunOf(state)?.id === stranded.run ? stranded.entries : []));
  }
  let claimed: Claim | undefined;
  await log.commit((state) => {
    const entry: RunEntry = { type: "run", run, caller: ask.caller, key: ask.key };
    const open = openRunOf(state);
    claimed = undefined;
    if (runWithKey(state, ask.key) || (!ask.input && !ask.answers && !open)) return [];
    if (ask.input) {
      const history = closedHistory(state);
      demandNew(state, ask.input);
      if (history.length + ask.input.length === 0) throw configError("There is nothing to send. Give an input.");
      const closing = unstored(state, history);
      const added = withInput
        ? unstored(state, repair([...history, ...ask.input])).filter((each) => !closing.includes(each))
        : [];
      claimed = { history, recovers: false, written: new Set(added.map(({ id }) => id)) };
      return [...messageEntries(closing), entry, ...messageEntries(added)];
    }
    // Only a run that is known to be dead may be taken over by a repeat of its own answers.
    const dead = open && (log.store.lock || stranded?.run === open.id);
    const answers = dead ? ask.answers?.filter((answer) => !open.given.has(JSON.stringify(answer))) : ask.answers;
    const allow = answers && checked(log, answers);
    claimed = { history: resumableHistory(state), recovers: open !== undefined, written: new Set() };
    return [{ ...entry, recovers: open && true, answers, allow: allow?.length ? allow : undefined }];
  });
  strandedIn(log.store).delete(log.id);
  return claimed;
}

function demandNew(state: State, input: readonly Message[]): void {
  const ids = new Set<string>();
  for (const { id } of input) {
    if (ids.has(id) || state.positions.has(id)) {
      throw configError(
        `The session already has a message with the id "${id}". Send only what is new, or leave ids out.`,
      );
    }
    ids.add(id);
  }
}

/** An answer that comes second is a conflict. One to a call that never waited is the caller's mistake. */
function checked({ id, state }: Log, answers: readonly StoredAnswer[]): string[] {
  const pending = waiting(state);
  for (const { callId } of answers) {
    if (pending.some(({ call }) => call.id === callId) || !state.asked.has(callId)) continue;
    throw conflict(id, `no longer waits for the call "${callId}": it was answered or closed first. Nothing was run.`);
  }
  return allowedBy(answers, pending);
}
