import { messageOf } from "../core/error.ts";
import { isFromWorkspace } from "../session/log/entries.ts";
import { type Logs, readLog, type StoredLog, type Trace, traceOf } from "./trace/read.ts";

/** A trace takes more memory than its entries do, so only one is made at a time. */
const READS_AT_ONCE = 4;

export interface ScanRange {
  readonly prefix: string | undefined;
  readonly after: string | undefined;
  readonly limit: number;
  /** The most logs to visit, where that is known beforehand. None is read past them. */
  readonly maxVisits?: number;
}

export interface Scanned {
  readonly count: number;
  /** Where to go on from, if there are more. */
  readonly next: string | undefined;
}

/** Gives `visit` each listed log in order, until it returns false or `limit` logs have been read. */
export async function scan(logs: Logs, range: ScanRange, visit: (trace: Trace) => boolean): Promise<Scanned> {
  const { prefix, after, limit, maxVisits = limit } = range;
  const listed = (await logs.list?.({ prefix, after, limit: limit + 1 })) ?? [];
  const ids = listed.slice(0, limit);
  let count = 0;
  let visits = 0;
  for (let goesOn = true; goesOn && count < ids.length && visits < maxVisits; ) {
    const batch = ids.slice(count, count + Math.min(READS_AT_ONCE, maxVisits - visits));
    for (const log of await Promise.all(batch.map((id) => readOrExplain(logs, id)))) {
      count++;
      // An index may still have an id whose log has been deleted.
      const isDeleted = log.entries.length === 0 && !log.damage;
      if (isDeleted || isFromWorkspace(log.entries[0])) continue;
      visits++;
      goesOn = visit(traceOf(log));
      if (!goesOn) break;
    }
  }
  return { count, next: count < listed.length ? ids[count - 1] : undefined };
}

/** One log that the store cannot give must not take the whole list with it. */
function readOrExplain(logs: Logs, id: string): Promise<StoredLog> {
  return readLog(logs, id).catch((error) => ({ id, entries: [], damage: { entry: 0, reason: messageOf(error) } }));
}
