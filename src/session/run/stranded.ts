import type { AgentError } from "../../core/error.ts";
import { toolMessage } from "../../core/messages/results.ts";
import type { Message } from "../../core/types/messages.ts";
import type { Store } from "../../core/types/store.ts";
import { memo } from "../../core/util/memo.ts";
import type { LogEntry, Stamped } from "../log/entries.ts";
import type { Log } from "../log/log.ts";
import { openRunOf } from "../log/state.ts";

export type Unwritten = Stamped & { readonly type: "message"; readonly message: Message };

/** A run in this process that the store failed, and the messages that it could not write. */
interface Stranded {
  readonly run: string;
  readonly entries: readonly Unwritten[];
}

/** By session. */
export const strandedIn: (store: Store) => Map<string, Stranded> = /* @__PURE__ */ memo((_: Store) => new Map());

/** It stops no run, and so only shows whether the store takes a write. */
const PROBE: LogEntry = { type: "stop", run: "none" };
const NOT_STORED = "[this tool call finished, but its result could not be stored; it may be too large]";

/** Whether the open run is one that this process knows to be dead. */
export function isStranded({ store, id, state }: Log): boolean {
  const open = openRunOf(state);
  return open !== undefined && strandedIn(store).get(id)?.run === open.id;
}

function writeStranded(log: Log, entries: readonly LogEntry[]): Promise<void> {
  return log.commit(() => (isStranded(log) ? entries : []));
}

/**
 * Writes what the open run could not, if it ran in this process. A message is given up only if the store refuses it
 * both before and after taking another write, so one that is merely down costs nothing.
 */
export async function landStranded(log: Log): Promise<void> {
  const stranded = strandedIn(log.store).get(log.id);
  if (!stranded) return;
  const lands = (entry: Unwritten): Promise<boolean> =>
    writeStranded(log, [entry]).then(
      () => true,
      (error: AgentError) => (error.code === "conflict" ? Promise.reject(error) : false),
    );
  for (const entry of stranded.entries) {
    if (await lands(entry)) continue;
    await writeStranded(log, [PROBE]);
    if (await lands(entry)) continue;
    const { message } = entry;
    // A reply or an input is left out, with all that follows from it.
    if (message.role !== "tool") break;
    if (message.status === "pending") continue;
    const { id, callId, name, status, durationMs } = message;
    const noted = toolMessage(
      id,
      { id: callId, name },
      status,
      NOT_STORED,
      durationMs === undefined ? {} : { durationMs },
    );
    await writeStranded(log, [{ ...entry, message: noted }]);
  }
}
