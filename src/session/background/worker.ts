import { type AgentError, toAgentError } from "../../core/error.ts";
import { textPart } from "../../core/messages/read.ts";
import { repair } from "../../core/messages/repair.ts";
import { toolMessage } from "../../core/messages/results.ts";
import { applyBudget } from "../../core/run/budget.ts";
import { endBareRun } from "../../core/run/end.ts";
import { announce, createRun, failRun, type Run, setAgent, stopRun } from "../../core/run/run.ts";
import { prepareTurn } from "../../core/run/turn.ts";
import { runPool } from "../../core/tools/pool.ts";
import type { Message, Part, ToolMessage } from "../../core/types/messages.ts";
import { noop, sleep, unlessAborted } from "../../core/util/abort.ts";
import { toJson } from "../../core/util/json.ts";
import type { SessionConfig } from "../config.ts";
import { runFiles } from "../files/run-files.ts";
import { ThreadJournal } from "../journal/thread-journal.ts";
import { Writer } from "../journal/writer.ts";
import { type BackgroundRecord, resultOf } from "../log/background.ts";
import { type EndEntry, inBackground, type LogEntry } from "../log/entries.ts";
import type { Log } from "../log/log.ts";
import { openRunOf, type RunRecord, type State } from "../log/state.ts";
import { closingResult, jobOf } from "./answers.ts";
import { unreadSteers } from "./notices.ts";
import { progressSaver } from "./progress.ts";

/** How long to wait before each further try to store a result. */
const RETRY_MS = [100, 1000, 4000];
const NOT_STORED = "[this tool call finished, but its result could not be stored; it may be too large]";

/** The journal of a background call. Its result ends the call's run, in the same append. */
class CallJournal extends ThreadJournal {
  /** Set once the run exists, which needs its journal first. */
  run: Run | undefined;
  result: ToolMessage | undefined;
  readonly #writer: Writer;

  constructor(writer: Writer, record: BackgroundRecord) {
    super(writer, undefined, []);
    this.#writer = writer;
    this.inputForFirstChild = () => unreadSteers(record);
  }

  override record(message: Message): boolean {
    this.result = message as ToolMessage;
    const isNew = super.record(message);
    void this.#writer.write(this.endEntry());
    return isNew;
  }

  endEntry(): EndEntry {
    const { usage = { input: 0, output: 0 }, failure, signal } = this.run as Run;
    if (failure)
      return { type: "end", status: "failed", usage, error: { code: failure.code, message: failure.message } };
    const status = this.result?.status === "pending" ? "paused" : signal.aborted ? "aborted" : "completed";
    return { type: "end", status, usage };
  }
}

/**
 * Takes a claimed call through the same hooks and gates as any other, in a run of its own, and stores its result.
 * `onStart` is given the way to stop it. It rejects only if the result could not be stored.
 */
export async function runBackgroundCall(
  config: SessionConfig,
  log: Log,
  record: BackgroundRecord,
  onStart: (stop: () => void) => void,
): Promise<void> {
  const claim = openRunOf(record.state) as RunRecord;
  const part = {
    stateIn: (root: State) => root.background.get(record.id)?.state,
    wrap: (entry: LogEntry) => inBackground(record.id, entry),
  };
  const writer = new Writer(log, claim, (failure) => (failure ? failRun(run, failure) : stopRun(run)), part);
  const journal = new CallJournal(writer, record);
  const progress = progressSaver((data) => writer.writeIfPossible(inBackground(record.id, { type: "progress", data })));
  const { options, id: sessionId } = config;
  const budget = config.background?.budget ?? config.budget ?? options.budget;
  const setup = { id: claim.id, sessionId, callJournal: journal, files: runFiles(config), observe: progress.observe };
  const run = createRun({ ...options, budget } as typeof options, {}, setup);
  journal.run = run;
  onStart(() => stopRun(run));
  const unwatch = writer.keepWatch(config);
  try {
    await runThroughPool(config, run, log.state, record);
  } catch (error) {
    if (!run.signal.aborted) run.failure = toAgentError(error, "hook", "Preparing a background call");
    announce(run, resultOfFailure(config, run, record));
  }
  progress.close();
  const stored = writer
    .flush()
    .catch((error: AgentError) => (error.code === "conflict" ? undefined : saveLate(log, record, claim, journal)));
  await Promise.all([stored, endBareRun(run).catch(config.report ?? noop)]).finally(unwatch);
}

async function runThroughPool(config: SessionConfig, run: Run, root: State, record: BackgroundRecord): Promise<void> {
  const { caller, call, replyId } = record;
  const at = root.positions.get(replyId) as number;
  run.messages = [...repair(root.messages.slice(0, at)), root.messages[at] as Message];
  const app = await unlessAborted(run.signal, () => config.app?.(caller === undefined ? caller : toJson(caller)));
  run.ctx = Object.freeze({ ...run.ctx, app });
  run.usage = record.state.spent.get("")?.usage;
  await applyBudget(run);
  setAgent(run, run.options);
  run.signal.throwIfAborted();
  const options = await prepareTurn(run, run.messages.length - 1);
  const job = jobOf(record, Object.freeze([...run.messages]));
  if (options.tools[call.name]) await runPool(run, options, [job]);
  else {
    const began =
      job.pause?.started || job.pause?.saved ? "; what it had begun may have taken effect" : ", so it did not run";
    announce(run, toolMessage(record.id, call, "error", `[error: there is no tool "${call.name}" any more${began}]`));
  }
}

/** For a call that a failure or a stop kept from its pool. */
function resultOfFailure({ options }: SessionConfig, { failure }: Run, record: BackgroundRecord): ToolMessage {
  const closed = closingResult(record, options);
  if (!failure || closed.status === "abandoned") return closed;
  const reason = Object.freeze({ ...textPart(` ${failure.message}`), private: true }) as Part;
  return toolMessage(record.id, record.call, "error", [
    textPart(`[error: the call could not run (${failure.code})]`),
    reason,
  ]);
}

/** After a store failure. What only that failure cut off stays open, for a recovery to carry on. */
async function saveLate(log: Log, record: BackgroundRecord, claim: RunRecord, journal: CallJournal): Promise<void> {
  const { result } = journal;
  const isFinished = result?.durationMs !== undefined && !["pending", "abandoned"].includes(result.status);
  if (!isFinished) throw journal.run?.failure;
  const noted = toolMessage(record.id, record.call, result.status, NOT_STORED);
  const end: EndEntry = { type: "end", status: "completed", usage: journal.endEntry().usage };
  const save = (message: Message): Promise<void> =>
    log.commit(({ background }) => {
      // A rewind may have removed the call meanwhile.
      const isOwed =
        background.has(record.id) && openRunOf(record.state) === claim && resultOf(record).status === "pending";
      return isOwed ? [inBackground(record.id, { type: "message", message }), inBackground(record.id, end)] : [];
    });
  for (const ms of RETRY_MS) {
    await sleep(ms, new AbortController().signal);
    if (await save(result).then(() => true, noop)) return;
  }
  await save(noted);
}
