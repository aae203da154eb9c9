import type { Store } from "isolane";
import { inspectCache } from "./cache.ts";
import { deleteLog } from "./conversation.ts";
import { land } from "./log.ts";
import type { Process } from "./process.ts";
import { never, type World } from "./world.ts";

interface Turn {
  readonly process: Process;
  grant(): void;
}

/** One database. Each process that connects gets a store object of its own, with latency and faults. */
export function database(world: World): (process: Process) => Store {
  const { clock, random, storeHas } = world;
  const watchers = new Set<{ id: string; notify(): void }>();
  /** The first turn in a queue holds the lock. */
  const locks = new Map<string, Turn[]>();

  function append(id: string, at: number, texts: string[]) {
    const conversation = world.conversations.get(id)!;
    const { after } = JSON.parse(texts[0]!);
    // Also where it makes no such promise, since the package can then only narrow the window, as its docs say.
    const isStale = after !== undefined && after !== JSON.parse(conversation.log.at(-1) ?? "{}").id;
    if (conversation.log.length !== at || isStale) {
      world.count("store: writers raced");
      return false;
    }
    land(world, conversation, texts);
    for (const watcher of watchers) if (watcher.id === id) watcher.notify();
    return true;
  }

  function leave(queue: Turn[], turn: Turn) {
    const at = queue.indexOf(turn);
    if (at >= 0) queue.splice(at, 1);
    if (at === 0) queue[0]?.grant();
  }

  return (process) => {
    const { name, sleep } = process;
    const latency = () => (world.fault(name, "store: slow") ? random.int(100, 600) : random.int(0, 6));

    /** What has left a process arrives even if the process dies meanwhile. */
    function roundTrip<T>(atDatabase: () => T): Promise<T> {
      if (!process.alive) return never();
      const trip = new Promise<T>((resolve, reject) =>
        clock.after(latency(), () => {
          let answer: () => void;
          try {
            answer = resolve.bind(undefined, atDatabase());
          } catch (error) {
            answer = () => reject(error);
          }
          clock.after(latency(), () => process.alive && answer());
        }),
      );
      return process.track(trip);
    }

    async function lock(id: string, work: () => Promise<any>, { signal, ifAvailable }: any = {}) {
      await sleep(latency());
      if (world.fault(name, "store: lock fails")) throw new Error("no connection");
      signal?.throwIfAborted();
      const queue = locks.get(id) ?? [];
      locks.set(id, queue);
      if (ifAvailable && queue.length > 0) return undefined;
      const turn: Turn = { process, grant() {} };
      const free = () => {
        if (queue[0] === turn) world.count("store: lock freed by a crash");
        clock.after(random.int(0, 30), () => leave(queue, turn));
      };
      const wake = () => process.alive && woken();
      let woken = () => {};
      process.onCrash.add(free);
      try {
        if (queue.push(turn) > 1) {
          world.count("store: lock waited for");
          turn.grant = wake;
          signal?.addEventListener("abort", wake);
          await new Promise<void>((resolve) => {
            woken = resolve;
          });
          signal?.removeEventListener("abort", wake);
          signal?.throwIfAborted();
        }
        return await work();
      } finally {
        process.onCrash.delete(free);
        leave(queue, turn);
      }
    }

    function watch(id: string, onAppend: () => void) {
      const notify = () => clock.after(random.int(0, 10), () => process.alive && watchers.has(watcher) && onAppend());
      const watcher = { id, notify };
      watchers.add(watcher);
      process.watchers++;
      return () => watchers.delete(watcher) && process.watchers--;
    }

    const store: Store = {
      checksAfter: storeHas.checksAfter,
      read: (id, from = 0) =>
        roundTrip(() => {
          if (world.fault(name, "store: read fails")) throw new Error("no connection");
          const conversation = world.conversations.get(id)!;
          inspectCache(world, process, store, conversation);
          return conversation.log.slice(from).map((text) => JSON.parse(text));
        }),
      append(id, at, entries) {
        const texts = entries.map((entry) => JSON.stringify(entry));
        process.mayCrash("crash: during a write", 8);
        return roundTrip(() => {
          inspectCache(world, process, store, world.conversations.get(id)!);
          if (world.fault(name, "store: write fails")) throw new Error("no connection");
          if (world.fault(name, "store: write fails, then lands")) {
            clock.after(random.int(5, 60), () => append(id, at, texts));
            throw new Error("timed out");
          }
          const landed = append(id, at, texts);
          if (landed && world.fault(name, "store: write lands, then fails")) throw new Error("connection reset");
          return landed;
        });
      },
      delete: (id) => roundTrip(() => deleteLog(world, world.conversations.get(id)!)),
      ...(storeHas.lock && { lock: (id, work, options) => process.track(lock(id, work, options)) }),
      ...(storeHas.watch && { watch }),
    };
    return store;
  };
}
