import type { Store } from "../core/types/store.ts";
import { Refusal } from "./replies.ts";

/** A request that runs on a conversation or waits its turn. Plain data, as workerd lets requests share nothing else. */
export interface Ticket {
  readonly key: string | undefined;
  readonly store: Store;
  /** When its request last showed that it is alive. */
  seenAt: number;
  /** Its conversation has been deleted. */
  revoked?: boolean;
}

/** What this process has under way, by conversation. */
export interface Lanes {
  tickets(id: string): readonly Ticket[];
  storeFor(id: string): Store;
  /** Holds a ticket until `work` settles, or throws a 429 if more than `room` others hold one. */
  enter<T extends { readonly result: Promise<unknown> }>(
    id: string,
    key: string | undefined,
    room: number,
    work: (ticket: Ticket) => T,
  ): T;
}

const PULSE_MS = 2000;
const SILENT_MS = 15_000;

export function openLanes(base: Store): Lanes {
  const lanes = new Map<string, Set<Ticket>>();
  let store = base;

  function drop(id: string, ticket: Ticket): void {
    const lane = lanes.get(id);
    if (lane?.delete(ticket) && lane.size === 0) lanes.delete(id);
  }

  // A plain Worker ends a request without running its cleanup. Such a run would keep its turn on the store object for
  // as long as the isolate lives, so later runs go through a new object, and take over from it in the log.
  function tickets(id: string): Ticket[] {
    for (const ticket of lanes.get(id) ?? []) {
      if (base.lock || Date.now() - ticket.seenAt < SILENT_MS) continue;
      drop(id, ticket);
      if (ticket.store === store) store = standIn(base);
    }
    return [...(lanes.get(id) ?? [])];
  }

  const storeFor = (id: string): Store => tickets(id)[0]?.store ?? store;

  return {
    tickets,
    storeFor,
    enter(id, key, room, work) {
      if (tickets(id).length > room) {
        const message = "Too many runs are waiting in this conversation. Try again later.";
        throw new Refusal(429, "busy", message, { "retry-after": "1" });
      }
      const ticket: Ticket = { key, store: storeFor(id), seenAt: Date.now() };
      const begun = work(ticket);
      lanes.set(id, (lanes.get(id) ?? new Set()).add(ticket));
      const pulse = base.lock ? undefined : setInterval(() => Object.assign(ticket, { seenAt: Date.now() }), PULSE_MS);
      const leave = (): void => {
        if (pulse !== undefined) clearInterval(pulse);
        drop(id, ticket);
      };
      begun.result.then(leave, leave);
      return begun;
    },
  };
}

function standIn(store: Store): Store {
  return {
    read: (id, from) => store.read(id, from),
    append: (id, at, entries) => store.append(id, at, entries),
    delete: (id) => store.delete(id),
    watch: store.watch?.bind(store),
  };
}
