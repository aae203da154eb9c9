import type { AgentError } from "../../core/error.ts";
import { toolMessage } from "../../core/messages/results.ts";
import { inThread, type LogEntry, messageIn, NO_OP, type StoredEntry } from "../log/entries.ts";
import type { Log } from "../log/log.ts";
import type { Coordinator } from "./coordinator.ts";

/** A run in this process that the store failed, and the messages that it could not write. */
export interface Unsaved {
  readonly run: string;
  readonly entries: readonly StoredEntry[];
}

const NOT_STORED = "[this tool call finished, but its result could not be stored; it may be too large]";

/**
 * Writes what the open run could not, if it ran in this process. A message is given up only if the store refuses it
 * both before and after taking another write, so a store that is merely down loses nothing.
 */
export async function saveUnsaved(coordinator: Coordinator, log: Log): Promise<void> {
  const write = (entry: LogEntry): Promise<void> =>
    log.commit(() => (coordinator.statusOf(log) === "dead" ? [entry] : []));
  const tryWrite = (entry: LogEntry): Promise<boolean> =>
    write(entry).then(
      () => true,
      (error: AgentError) => (error.code === "conflict" ? Promise.reject(error) : false),
    );
  for (const entry of coordinator.unsaved.get(log.id)?.entries ?? []) {
    if (await tryWrite(entry)) continue;
    // This tells a store that is down from one that refuses a particular result.
    await write(NO_OP);
    if (await tryWrite(entry)) continue;
    const message = messageIn(entry);
    // A reply or an input is left out, with all that follows from it.
    if (message?.role !== "tool") break;
    if (message.status === "pending") continue;
    const { id, callId, name, status, durationMs } = message;
    const extra = durationMs === undefined ? {} : { durationMs };
    const noted = toolMessage(id, { id: callId, name }, status, NOT_STORED, extra);
    const child = entry.type === "child" ? entry.child : undefined;
    await write({ ...entry, ...inThread(child, { type: "message", message: noted }) });
  }
}
