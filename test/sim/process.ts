import type { Timer } from "./clock.ts";
import type { Fault } from "./paths.ts";
import { EPOCH, type World } from "./world.ts";

export interface Process {
  readonly name: string;
  /** Its own copy of the package. */
  readonly lib: any;
  alive: boolean;
  /** Runs, requests, streams and store operations under way. With none, it must hold nothing. */
  busy: number;
  readonly timers: Set<Timer>;
  readonly providers: { readonly open: number }[];
  watchers: number;
  readonly onCrash: Set<() => void>;
  /** Never ends if the process dies first. */
  sleep(ms: number): Promise<void>;
  track<T>(work: Promise<T>): Promise<T>;
  crash(): void;
  /** Dies within the next `ms`, if this fault strikes. */
  mayCrash(fault: Fault, ms: number): void;
}

export function spawn(world: World, role: string, { mortal = true } = {}): Process {
  const { clock, random } = world;
  const timers = new Set<Timer>();

  function setTimer(fire: () => void, ms: number, repeats: boolean) {
    const timer = clock.after(ms, () => {
      if (!process.alive) return;
      if (repeats) clock.set(timer, ms);
      else timers.delete(timer);
      fire();
    });
    timers.add(timer);
    return timer;
  }

  function crash() {
    if (!process.alive || world.calm) return;
    world.note?.(process.name, "! dies");
    process.alive = false;
    world.processes.delete(process);
    for (const timer of timers) clock.clear(timer);
    for (const react of process.onCrash) react();
  }

  const process: Process = {
    name: `${role}${world.serial()}`,
    lib: world.load({
      now: () => EPOCH + clock.now,
      random: random.next,
      id: () => `id${world.serial()}`,
      setTimeout: (fire, ms) => setTimer(fire, ms, false),
      setInterval: (fire, ms) => setTimer(fire, ms, true),
      clear: (timer) => timers.delete(timer) && clock.clear(timer),
    }),
    alive: true,
    busy: 0,
    timers,
    providers: [],
    watchers: 0,
    onCrash: new Set(),
    sleep: (ms) => new Promise((resolve) => clock.after(ms, () => process.alive && resolve())),
    track(work) {
      const done = () => process.busy--;
      process.busy++;
      work.then(done, done);
      return work;
    },
    crash,
    mayCrash(fault, ms) {
      if (mortal && world.fault(process.name, fault)) clock.after(random.int(0, ms), crash);
    },
  };
  world.processes.add(process);
  process.mayCrash("crash: at any moment", 600);
  return process;
}

/** Gives what `boot` made, and boots again once that process has died. */
export function machine<T extends { readonly process: Process }>(boot: () => T): () => T {
  let current: T | undefined;
  return () => {
    if (!current?.process.alive) current = boot();
    return current;
  };
}

/** Something that a user has begun. It must settle, unless its process dies. */
export function act(world: World, process: Process, name: string, work: () => Promise<unknown>): Promise<void> {
  const action = { name: `${name} on ${process.name}` };
  world.note?.(process.name, name);
  world.actions.add(action);
  return new Promise((resolve) => {
    const end = () => {
      world.actions.delete(action);
      process.onCrash.delete(end);
      resolve();
    };
    process.onCrash.add(end);
    process
      .track(work())
      .catch((error) => {
        if (!process.alive) return;
        if (error instanceof process.lib.AgentError) world.note?.(process.name, `${name} failed: ${error.message}`);
        else world.fail("exception", `${action.name} threw ${error?.stack ?? error}`);
      })
      .then(end);
  });
}
