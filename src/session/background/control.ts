import { configError } from "../../core/error.ts";
import { readInput } from "../../core/messages/read.ts";
import { expiredAnswers } from "../../core/tools/answers.ts";
import type { BackgroundCall, BackgroundControl } from "../../core/types/background.ts";
import type { Json } from "../../core/types/messages.ts";
import { aString, assertValid } from "../../core/util/check.ts";
import { toJson } from "../../core/util/json.ts";
import { attend } from "../attend.ts";
import type { SessionConfig } from "../config.ts";
import { requestStop } from "../coordinator/queue.ts";
import { saveMessages } from "../files/storage.ts";
import { isSameCaller } from "../journal/steering.ts";
import { type BackgroundRecord, phaseOf, resultOf } from "../log/background.ts";
import { inBackground } from "../log/entries.ts";
import { settledHistory, unansweredInBackground } from "../log/history.ts";
import type { Log } from "../log/log.ts";
import { openRunOf, type State } from "../log/state.ts";
import { childKey } from "../log/thread.ts";
import { withCheck } from "../scheduler/scheduler.ts";
import { closingResult } from "./answers.ts";
import { lockNameOf } from "./start.ts";

/** A deadline that has passed counts, though its denial may not be stored yet. */
function stateNow(record: BackgroundRecord): Pick<BackgroundCall, "state" | "status"> {
  const state = phaseOf(record);
  if (state === "ended") return { state, status: resultOf(record).status };
  const expired = state === "waiting" ? expiredAnswers(unansweredInBackground(record)) : [];
  if (expired.some(({ callId }) => callId === record.call.id)) return { state: "ended", status: "denied" };
  return { state: expired.length > 0 ? "queued" : state };
}

export function summaryOf(record: BackgroundRecord): BackgroundCall {
  const { call, progress } = record;
  const { state, status } = stateNow(record);
  const cancelled = record.cancelled || undefined;
  return toJson({
    callId: call.id,
    name: call.name,
    input: call.input,
    state,
    status,
    cancelled,
    progress,
  }) as unknown as BackgroundCall;
}

export function recordWithCallId({ background }: State, callId: string): BackgroundRecord | undefined {
  return [...background.values()].findLast(({ call }) => call.id === callId);
}

/**
 * Ends a background call. False if it has ended already, or there is none with this id. `precondition` sees the call as
 * it is when the cancellation is stored, and may refuse by throwing.
 */
export async function cancelCall(
  config: SessionConfig,
  callId: string,
  precondition?: (record: BackgroundRecord) => void,
): Promise<boolean> {
  assertValid("The id of the call to cancel", callId, aString);
  const { coordinator, id, options } = config;
  const log = await coordinator.readLog(id);
  const isOpen = (record: BackgroundRecord | undefined): record is BackgroundRecord =>
    !!record && stateNow(record).state !== "ended";
  let cancelled: BackgroundRecord | undefined;
  if (!isOpen(recordWithCallId(log.state, callId))) return false;
  await withCheck(config.wake, () =>
    log.commit((state) => {
      const record = recordWithCallId(state, callId);
      cancelled = isOpen(record) ? record : undefined;
      if (!cancelled || cancelled.cancelled) return [];
      precondition?.(cancelled);
      const cancel = inBackground(cancelled.id, { type: "cancel" });
      if (openRunOf(cancelled.state)) return [cancel];
      return [cancel, inBackground(cancelled.id, { type: "message", message: closingResult(cancelled, options) })];
    }),
  );
  if (cancelled) stopHere(config, [cancelled]);
  await attend(config, log, { recovering: "expired", onlyCalls: true });
  return cancelled !== undefined;
}

/** Reaches the calls that run in this process at once. The others find out from the log. */
export function stopHere({ coordinator, id }: SessionConfig, records: Iterable<BackgroundRecord>): void {
  for (const record of records) coordinator.queue.tasks(lockNameOf(record)).forEach(requestStop);
  coordinator.notifyWatchers(id);
}

/** What a run's tools may do with the background calls of its own caller. */
export function controlFor(
  config: SessionConfig,
  currentLog: () => Log,
  caller: () => Json | undefined,
): BackgroundControl {
  const isOwn = (record: BackgroundRecord): boolean => isSameCaller(config, record.caller, caller());

  async function find(callId: string): Promise<BackgroundRecord | undefined> {
    await currentLog().sync();
    const record = recordWithCallId(currentLog().state, callId);
    return record && isOwn(record) ? record : undefined;
  }

  return {
    async list() {
      await currentLog().sync();
      return [...currentLog().state.background.values()].filter(isOwn).map(summaryOf);
    },
    async messages(callId) {
      const record = await find(callId);
      const thread = record?.state.children.get(childKey(record.id, 0));
      return thread ? settledHistory(thread) : [];
    },
    async steer(callId, input) {
      const given = readInput(input);
      if (given.some(({ role }) => role !== "user")) throw configError("Only a user's input can steer a run.");
      const [record, messages] = await Promise.all([find(callId), saveMessages(config, given)]);
      let isOpen = false;
      await currentLog().commit(() => {
        isOpen = record !== undefined && phaseOf(record) !== "ended";
        return record && isOpen ? messages.map((message) => inBackground(record.id, { type: "steer", message })) : [];
      });
      return isOpen;
    },
    cancel: async (callId) => (await find(callId)) !== undefined && cancelCall(config, callId),
  };
}
