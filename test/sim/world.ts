import { virtualClock } from "./clock.ts";
import type { Conversation, LoggedRun } from "./conversation.ts";
import { type Counts, type Fault, faults, type Path } from "./paths.ts";
import type { Process } from "./process.ts";
import type { Load } from "./product.ts";
import { seeded } from "./random.ts";

/** The guarantees, and then what is checked beside them. */
export const checks = [
  "isolation",
  "history",
  "stop",
  "once",
  "honesty",
  "answers",
  "usage",
  "background",
  "cache",
  "progress",
  "agreement",
  "exception",
] as const;

export type Check = (typeof checks)[number];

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
  /** Set if a server made it: the caller that the server gave, if any. */
  served?: { readonly caller: string | undefined };
  /** The run's id, and the tokens that `onUsage` has been told of. */
  runId?: string;
  metered: number;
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

/** Tells apart tools of one name. `path` leads from the first agent, as in "transfer>helper/pay". */
export interface ToolIdentity {
  readonly path: string;
  readonly isSubagent: boolean;
}

/** A call as the provider meant it, and what became of it. */
export interface Call {
  readonly reply: Reply;
  readonly name: string;
  readonly input: { readonly n: number };
  broken?: boolean;
  /** The tools that have asked for an approval of it. After a deploy or a takeover there may be several. */
  readonly askedBy: ToolIdentity[];
  /** What users have answered, where a result counts as true. */
  readonly answers: Set<boolean>;
  /** When a user first approved it. */
  approvedAt?: number;
  /** The answer that counts. */
  approved?: boolean;
  returned?: boolean;
  /** It has begun as a sub-agent, which may be entered any number of times. */
  delegated?: boolean;
  /** The idempotency key of each time that it ran. */
  readonly runs: string[];
}

export const GRACE_MS = 100;
export const EPOCH = 1_800_000_000_000;

export type World = ReturnType<typeof openWorld>;

export function openWorld(load: Load, seed: number, counts: Counts, trace?: string[]) {
  const random = seeded(seed);
  const clock = virtualClock();
  // Each world has only some kinds of fault, since with all at once few runs would get far.
  const share = random.pick([0.15, 0.3, 0.5, 0.8]);
  const enabled = new Set(Object.keys(faults).filter(() => random.chance(share)));
  const detached = new Map<string, Ticket>();
  let serial = 0;

  const world = {
    load,
    random,
    clock,
    storeHas: { lock: random.chance(0.5), watch: random.chance(0.5), checksAfter: random.chance(0.7) },
    /** Whether stored conversations have background tools and deadlines, and how many such calls may run at once. */
    hasBackground: random.chance(0.35),
    backgroundLimit: random.pick([1, 2, 4]),
    hasCallerKey: random.chance(0.5),
    /** The names of the tools that are sub-agents, in a process that starts now. */
    subagents: ["helper", "deeper"],
    deploys: 0,
    /** For each stored message of a user, the caller who began the work that it is part of. */
    owners: new Map<string, string | undefined>(),
    /** For each child, the run in which it began. */
    childRuns: new Map<string, LoggedRun | undefined>(),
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
    /** Perhaps makes a sub-agent a plain tool, or the reverse. */
    mayDeploy() {
      if (!world.fault("world", "deploy: tools change")) return false;
      const name = random.pick(["helper", "helper", "deeper", "pay", "pay"]);
      const others = world.subagents.filter((each) => each !== name);
      world.subagents = others.length < world.subagents.length ? others : [...others, name];
      world.deploys++;
      return true;
    },
    /** A detached run may have the `app` of the run that it followed from, and must not share that one's stop. */
    ticketOf(ctx: any): Ticket {
      const { app, runId, scope } = ctx;
      if (scope.parent) return world.ticketOf(scope.parent);
      if (!app.conversation.runs.get(runId)?.detached) return app;
      if (!detached.has(runId))
        detached.set(runId, Object.assign(world.ticket(app.conversation), { served: app.served }));
      return detached.get(runId)!;
    },
    /** The `app` that a host builds from a stored caller. */
    appFor({ id, caller }: any): Ticket {
      return Object.assign(world.ticket(world.conversations.get(id)!), { served: { caller: caller?.name } });
    },
    ticket(conversation: Conversation) {
      const ticket: Ticket = { id: ++serial, conversation, hung: [], metered: 0 };
      world.tickets.set(ticket.id, ticket);
      return ticket;
    },
  };
  return world;
}

export const never = () => new Promise<never>(() => {});
