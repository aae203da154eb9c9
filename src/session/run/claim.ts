import { type AgentError, configError } from "../../core/error.ts";
import { repair } from "../../core/messages/repair.ts";
import type { Options } from "../../core/run/options.ts";
import type { Json, Message } from "../../core/types/messages.ts";
import type { LogEntry, RunEntry, StoredAnswer } from "../log/entries.ts";
import { closedHistory, resumableHistory, unstored, waiting } from "../log/history.ts";
import { conflict, type Log } from "../log/log.ts";
import { openRunOf, type RunRecord, type State } from "../log/state.ts";
import { allowedBy } from "./answers.ts";
import { endOf } from "./result.ts";
import { isStranded, landStranded, strandedIn } from "./stranded.ts";

/** What a caller asks of a session. With neither input nor answers, it is a recovery. */
export interface Ask {
  readonly input?: readonly Message[];
  readonly answers?: readonly StoredAnswer[];
  readonly caller?: Json;
  readonly key?: string;
}

/** What a run that now holds the log starts from. */
export interface Claim {
  readonly record: RunRecord;
  readonly history: readonly Message[];
  readonly input: readonly Message[] | undefined;
  /** The ids of messages that went into the log with the claim. */
  readonly written: readonly string[];
}

/** With no `history`, no run begins. */
type Plan = Partial<Pick<Claim, "history" | "written">> & { readonly entries: readonly LogEntry[] };

const NOTHING_TO_SEND = "There is nothing to send. Give an input.";

export function messageEntries(messages: readonly Message[]): LogEntry[] {
  return messages.map((message) => ({ type: "message", message }));
}

/** Gives each call that the open run owes a result the one that it is left with. */
export function closingEntries(state: State, options: Options): LogEntry[] {
  return messageEntries(unstored(state, closedHistory(state, options)));
}

export function runWithKey({ runs }: State, key: string | undefined): string | undefined {
  return key === undefined ? undefined : [...runs.values()].find((run) => run.key === key)?.id;
}

/**
 * Makes `run` the one that may write, in a single append with its answers or its input. Gives
 * `undefined` if there is nothing to do: no run to recover, or one with this key has begun already. Once it is
 * no longer `wanted`, an append that was overtaken is not tried again.
 */
export async function claim(
  log: Log,
  run: string,
  ask: Ask,
  options: Options,
  wanted: () => boolean,
): Promise<Claim | undefined> {
  await landStranded(log);
  const entry: RunEntry = { type: "run", run, caller: ask.caller, key: ask.key };
  const stranded = strandedIn(log.store);
  let plan: Plan = { entries: [] };
  try {
    await log.commit((state) => {
      if (!wanted() || runWithKey(state, ask.key)) plan = { entries: [] };
      else plan = ask.input ? planInput(state, entry, ask.input, options) : planCarryOn(log, entry, ask.answers);
      return plan.entries;
    });
  } catch (error) {
    // The append may have landed unseen, and a repeat of its answers must then be let through.
    if ((error as AgentError).code === "store" && !stranded.has(log.id)) stranded.set(log.id, { run, entries: [] });
    throw error;
  }
  if (plan.entries.length > 0 && wanted()) stranded.delete(log.id);
  const { history, written = [] } = plan;
  return history && { record: log.state.runs.get(run) as RunRecord, history, input: ask.input, written };
}

function planInput(state: State, entry: RunEntry, input: readonly Message[], options: Options): Plan {
  const history = closedHistory(state, options);
  demandNew(state, input);
  if (history.length + input.length === 0) throw configError(NOTHING_TO_SEND);
  const closing = unstored(state, history);
  // Middleware may refuse or redact the input, so then it is stored only once it has passed.
  const added = options.middleware.some(({ run }) => run)
    ? []
    : unstored(state, repair([...history, ...input])).filter((each) => !closing.includes(each));
  const entries = [...messageEntries(closing), entry, ...messageEntries(added)];
  return { entries, history, written: added.map(({ id }) => id) };
}

/** With answers it resumes, and without it recovers. Either carries on a run that is open. */
function planCarryOn(log: Log, entry: RunEntry, given: readonly StoredAnswer[] | undefined): Plan {
  const { state, store } = log;
  const open = openRunOf(state);
  if (!given && !open) return { entries: [] };
  // Cut off before its input was stored, a run has left nothing to carry on.
  if (!given && open?.from === state.messages.length && open.given.length === 0) return { entries: [endOf()] };
  // Only a run that is known to be dead may be taken over by a repeat of its own answers.
  const dead = open && (store.lock || isStranded(log));
  const answers = dead ? given?.filter((answer) => !open.given.includes(JSON.stringify(answer))) : given;
  const allow = answers && checked(log, answers);
  if (state.messages.length === 0) throw configError(NOTHING_TO_SEND);
  return {
    entries: [{ ...entry, recovers: open && true, answers, allow: allow?.length ? allow : undefined }],
    history: resumableHistory(state),
  };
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
