import { AgentError, configError } from "../core/error.ts";
import { readInput } from "../core/messages/read.ts";
import { deniedResult, lastTurn, pauseOf, toolMessage } from "../core/messages/results.ts";
import type { Json, Message, ToolCall, UserMessage } from "../core/types/messages.ts";
import { noop } from "../core/util/abort.ts";
import { stopHere } from "./background/control.ts";
import { isNotice, outcomeNotice } from "./background/notices.ts";
import { isRunningHere, lockNameOf } from "./background/start.ts";
import type { SessionConfig } from "./config.ts";
import { copyFiles, deleteFiles, saveMessages } from "./files/storage.ts";
import { type BackgroundRecord, phaseOf } from "./log/background.ts";
import { inBackground, type LogEntry } from "./log/entries.ts";
import { closedHistory } from "./log/history.ts";
import { conflict, deletedError, type Log } from "./log/log.ts";
import { rewindEntries } from "./log/rewind.ts";
import { isEmpty, openRunOf, type State } from "./log/state.ts";
import { isPending, messageWithId } from "./log/thread.ts";
import { withCheck } from "./scheduler/scheduler.ts";
import { localRuns, stop, waitForStoppedRun } from "./stop.ts";

export interface OperationOptions {
  /** The log, if the caller has read it already. */
  readonly log?: Log;
  /** The platform may end the request without running its clean-up. */
  readonly heartbeat?: boolean;
  /** The `id0` of the log that the caller means. */
  readonly expectLog?: string;
}

async function currentLog(
  { coordinator, id }: SessionConfig,
  { log: earlier, expectLog }: OperationOptions,
): Promise<Log> {
  const log = earlier && !(await earlier.isDeleted()) ? earlier : await coordinator.readLog(id);
  if (expectLog !== undefined && log.id0 !== expectLog) throw deletedError(id);
  return log;
}

/** True if a run is going on, or is about to begin here. */
export async function steer(
  config: SessionConfig,
  input: unknown,
  { caller, ...options }: OperationOptions & { readonly caller?: Json } = {},
): Promise<boolean> {
  const { coordinator, id } = config;
  const reads: Promise<unknown>[] = [];
  const messages = readInput(input, reads);
  const filesRead = Promise.all(reads);
  filesRead.catch(noop);
  if (messages.some(({ role }) => role !== "user")) throw configError("Only a user's input can steer a run.");
  const arriving = localRuns(config).find(({ phase }) => phase === "waiting");
  // It may have begun, and even ended, by the time that the log is read.
  const stillArriving = ({ runs }: State): boolean => arriving !== undefined && !runs.has(arriving.runId as string);
  return coordinator.inSteeringOrder(id, async () => {
    await filesRead;
    const log = await currentLog(config, options);
    const saved = config.files ? await saveMessages(config, messages) : messages;
    await log.commit((state) => {
      // A repeat of a message with its id is the same steer, and enters once.
      const known = new Set(state.steers.map(({ message }) => message.id));
      // A server's steer has a caller, and its id is the request's key, which holds after a rewind too. A program may
      // steer in again what it has rewound.
      const isKeyUsed = (id: string): boolean => caller !== undefined && state.everSteered.has(id);
      const fresh = saved.filter(
        ({ id }) => !state.positions.has(id) && !isKeyUsed(id) && !known.has(id) && known.add(id),
      );
      const next = stillArriving(state) ? arriving?.runId : undefined;
      const live = coordinator.isRunning(log) ? openRunOf(state)?.id : next;
      // With a `callerKey` it names no run, or a host that has none would let it into that run.
      const sender = caller === undefined ? undefined : { caller, run: config.callerKey ? undefined : live };
      return fresh.map((message) => ({ type: "steer", message, ...sender }));
    });
    return stillArriving(log.state) || !["idle", "dead", "expired"].includes(coordinator.statusOf(log));
  });
}

export async function rewind(config: SessionConfig, to: string, options: OperationOptions = {}): Promise<UserMessage> {
  const { coordinator, id } = config;
  let removed: Message | undefined;
  await coordinator.runTask(id, { type: "rewind", heartbeat: options.heartbeat }, async () => {
    const log = await currentLog(config, options);
    await log.commit((state) => {
      removed = messageWithId(state, to);
      if (removed && isNotice(removed)) throw configError("rewind() takes a user's own message, and this is a notice.");
      if (removed?.role === "user") return rewindEntries(state, to);
      const found = removed ? `the message "${to}" has the role ${removed.role}` : `there is no message "${to}"`;
      throw configError(`rewind() takes the id of a user's message in this session, but ${found}.`);
    });
  });
  coordinator.notifyWatchers(id);
  return removed as UserMessage;
}

/** Left open in both a copy and its original, one approved payment could be made twice. */
function withWaitingDenied(messages: readonly Message[]): Message[] {
  const note = "[denied: this tool call was left with the conversation that this one was copied from]";
  const { at = 0, calls = [] } = lastTurn(messages) ?? {};
  return messages.map((message, index) => {
    if (!isPending(message)) return message;
    const call = calls[index - at - 1] as ToolCall;
    // A call that paused midway has done work, and the model must be warned of that in the copy too.
    const midway = pauseOf(message, call).saved !== undefined;
    return midway ? deniedResult(message, call) : toolMessage(message.id, call, "denied", note);
  });
}

/** A background call stays with the original, where alone it may run. */
function closingNotices({ unreported }: State): Message[] {
  const note =
    "[this call was left with the conversation that this one was copied from, where it may still take effect]";
  return Array.from(unreported.values(), (record) =>
    outcomeNotice(
      record,
      phaseOf(record) === "ended" ? undefined : toolMessage(record.id, record.call, "abandoned", note),
    ),
  );
}

export async function fork(config: SessionConfig, copyId: string): Promise<void> {
  const { coordinator, id, options } = config;
  const { state } = await coordinator.readLog(id);
  const history = [...withWaitingDenied(closedHistory(state, options)), ...closingNotices(state)];
  const messages = history.map((message): LogEntry => {
    const caller = state.callers[state.positions.get(message.id) ?? state.callers.length - 1];
    return { type: "message", message, caller };
  });
  const compactions = state.compactions.map((compacted): LogEntry => ({ type: "compact", compacted }));
  const copy = await coordinator.readLog(copyId);
  if (isEmpty(copy.state)) await copyFiles(config, copyId, history);
  await copy.commit((target) => {
    if (!isEmpty(target)) throw conflict(copyId, "exists already. Fork to an unused id.");
    return [...messages, ...compactions];
  });
}

/** Waits for the calls in this process, so that none stores a file behind the deletion. Others find their log gone. */
async function endBackgroundCalls(config: SessionConfig, log: Log): Promise<void> {
  const open = (): BackgroundRecord[] => [...log.state.unreported.values()].filter((each) => phaseOf(each) !== "ended");
  if (open().length === 0) return;
  await log.commit(() => open().map(({ id }) => inBackground(id, { type: "cancel" }))).catch(noop);
  stopHere(config, open());
  const here = open().filter((record) => isRunningHere(config, record));
  await Promise.all(
    here.map((record) => config.coordinator.runTask(lockNameOf(record), { type: "close" }, async () => {})),
  );
}

/** The id of a job is a `config` error, and its log is not a conversation's to delete. */
function ignoreUnlessWrongId(error: unknown): undefined {
  if (error instanceof AgentError && error.code === "config") throw error;
}

/** Stops the run and those that wait behind it here, waits for them, and deletes the log. */
export async function deleteSession(config: SessionConfig, { heartbeat }: OperationOptions = {}): Promise<void> {
  const { coordinator, id } = config;
  for (const task of coordinator.queue.tasks(id)) task.cancelled = true;
  // A damaged log cannot be stopped, and must still be deletable.
  await stop(config).catch(ignoreUnlessWrongId);
  await coordinator.runTask(id, { type: "delete", heartbeat }, async () => {
    const log = await coordinator.readLog(id).catch(ignoreUnlessWrongId);
    if (log) {
      await waitForStoppedRun(config, log);
      await endBackgroundCalls(config, log);
      coordinator.events.drop(log.state.runs.keys());
    }
    // The files first: while the log is there, a deletion that failed can be seen and repeated.
    await deleteFiles(config);
    // So that whoever keeps an index hears of the deletion, even if this process dies right after it.
    await withCheck(config.wake, () => coordinator.store.delete(id));
    coordinator.cache.delete(id);
    coordinator.starters.delete(id);
    coordinator.unsaved.delete(id);
    coordinator.appended(coordinator.openLog(id));
  });
  coordinator.notifyWatchers(id);
}
