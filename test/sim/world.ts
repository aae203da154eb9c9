import { virtualClock } from "./clock.ts";
import type { Conversation } from "./conversation.ts";
import { type Counts, type Fault, faults, type Path } from "./paths.ts";
import type { Process } from "./process.ts";
import type { Load } from "./product.ts";
import { seeded } from "./random.ts";

/** The five guarantees, and then what is checked beside them. */
export type Check = "isolation" | "history" | "stop" | "once" | "honesty" | "progress" | "agreement" | "exception";

export interface Violation {
  readonly check: Check;
  readonly message: string;
}

/** A run's `app`. Through it, requests and tools are traced to their run without asking the code under test. */
export interface Ticket {
  readonly id: number;
  readonly conversation: Conversation;
  /** The signals of its requests that hang. */
  readonly hung: AbortSignal[];
  willStop?: boolean;
  stopped?: boolean;
}

/** A reply as the provider meant it. */
export interface Reply {
  readonly text: string;
  readonly calls: Call[];
  finish: "stop" | "length" | "refusal";
  /** It was broken off before its closing signal. */
  cut: boolean;
}

/** A call as the provider meant it, and what became of it. */
export interface Call {
  readonly reply: Reply;
  readonly name: string;
  readonly input: { readonly n: number };
  broken?: boolean;
  approved?: boolean;
  returned?: boolean;
  /** The idempotency key of each time that it ran. */
  readonly runs: string[];
}

export const GRACE_MS = 100;

export type World = ReturnType<typeof openWorld>;

export function openWorld(load: Load, seed: number, counts: Counts, trace?: string[]) {
  const random = seeded(seed);
  const clock = virtualClock();
  // Each world has only some kinds of fault, since with all at once few runs would get far.
  const share = random.pick([0.15, 0.3, 0.5, 0.8]);
  const enabled = new Set(Object.keys(faults).filter(() => random.chance(share)));
  let serial = 0;

  const world = {
    load,
    random,
    clock,
    storeHas: { lock: random.chance(0.5), watch: random.chance(0.5) },
    processes: new Set<Process>(),
    conversations: new Map<string, Conversation>(),
    tickets: new Map<number, Ticket>(),
    replies: new Map<number, Reply>(),
    calls: new Map<number, Call>(),
    /** What users have begun, and must come to an end. */
    actions: new Set<{ readonly name: string }>(),
    /** Faults are over, and the model calls no more tools. */
    calm: false,
    violation: undefined as Violation | undefined,
    serial: () => ++serial,
    note:
      trace && ((who: string, text: string) => trace.push(`${String(clock.now).padStart(6)} ${who.padEnd(9)} ${text}`)),
    count(path: Path) {
      counts[path] = (counts[path] ?? 0) + 1;
    },
    fault(who: string, kind: Fault) {
      if (world.calm || !enabled.has(kind) || !random.chance(faults[kind])) return false;
      world.count(kind);
      world.note?.(who, `! ${kind}`);
      return true;
    },
    /** Records and does not throw, because the code under test would catch it. */
    fail(check: Check, message: string) {
      if (!world.violation) world.note?.("VIOLATION", `${check}: ${message}`);
      world.violation ??= { check, message };
    },
    ticket(conversation: Conversation) {
      const ticket: Ticket = { id: ++serial, conversation, hung: [] };
      world.tickets.set(ticket.id, ticket);
      return ticket;
    },
  };
  return world;
}

export const never = () => new Promise<never>(() => {});
