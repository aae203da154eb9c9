import { messageOf } from "../core/error.ts";
import type { Entry, Store } from "../core/types/store.ts";
import { awkwardNames, type Check, type StoreCase, same, show, toCases } from "./store-cases.ts";

type With<K extends keyof Store> = Store & Required<Pick<Store, K>>;

/** How long a lock or a watcher may keep a case waiting before it counts as stuck. */
const patienceMs = 10_000;

/**
 * What sessions rely on in a store, as cases for any test runner. Each makes a store, works on ids of its own and
 * deletes them. A case about `checksAfter`, `list`, `lock` or `watch` passes if the store leaves that member out.
 *
 * @example
 * for (const { name, run } of storeSuite(() => myStore())) test(name, run);
 */
export function storeSuite(makeStore: () => Store | Promise<Store>): StoreCase[] {
  const cases = (checks: Record<string, Check<never>>, member?: keyof Store) => toCases(makeStore, checks, member);
  return [
    ...cases(logChecks()),
    ...cases(valueChecks()),
    ...cases(afterChecks(), "checksAfter"),
    ...cases(listChecks(), "list"),
    ...cases(lockChecks(), "lock"),
    ...cases(watchChecks(), "watch"),
  ];
}

function logChecks(): Record<string, Check<Store>> {
  return {
    async "an unknown session has no entries"(store, id) {
      same("read(id)", await store.read(id()), []);
      same("read(id, 3)", await store.read(id(), 3), []);
    },

    async "entries come back in order, from any position"(store, id) {
      const entries = numbered(12);
      await add(store, id(), 0, entries.slice(0, 1));
      await add(store, id(), 1, entries.slice(1));
      same("read(id)", await store.read(id()), entries);
      for (const from of [0, 1, 2, 11, 12, 13]) {
        same(`read(id, ${from})`, await store.read(id(), from), entries.slice(from));
      }
    },

    async "an append at the wrong count is refused and writes nothing"(store, id) {
      same("an append at 1 to an empty log", await store.append(id(), 1, [{}]), false);
      await add(store, id(), 0, numbered(3));
      for (const at of [0, 1, 2, 4, 100]) {
        same(`an append at ${at} to a log of 3`, await store.append(id(), at, numbered(5, "wrong")), false);
      }
      await add(store, id(), 3, [{ last: true }]);
      same("the log", await store.read(id()), [...numbered(3), { last: true }]);
    },

    async "an empty append only compares the count"(store, id) {
      await add(store, id(), 0, []);
      await add(store, id(), 0, numbered(1));
      for (const at of [0, 1, 2]) same(`an empty append at ${at}`, await store.append(id(), at, []), at === 1);
      same("the log", await store.read(id()), numbered(1));
    },

    async "of appends that race, exactly one lands, whole"(store, id) {
      const log: Entry[] = [];
      for (let round = 0; round < 4; round++) {
        const batches = Array.from({ length: 8 }, (_, writer) => numbered(1 + (writer % 3), `${round}/${writer}`));
        const landed = await Promise.all(batches.map((batch) => store.append(id(), log.length, batch)));
        const winners = batches.filter((_, writer) => landed[writer]);
        same("the number of appends that gave true", winners.length, 1);
        log.push(...winners.flat());
        same("the log", await store.read(id()), log);
      }
    },

    async "a reader never sees part of an append"(store, id) {
      let writing = true;
      const reader = async () => {
        for (let reads = 0; writing && reads < 200; reads++) {
          const { length } = await store.read(id());
          if (length !== 0) same("the length of the log during an append", length, 250);
        }
      };
      await Promise.all([add(store, id(), 0, numbered(250)).finally(() => (writing = false)), reader()]);
      same("the log", await store.read(id()), numbered(250));
    },

    async "delete empties one session, which can then start again"(store, id) {
      await store.delete(id("unknown"));
      for (const name of ["a", "ab"]) await add(store, id(name), 0, numbered(2));
      await store.delete(id("a"));
      same("the deleted log", await store.read(id("a")), []);
      same("the other log", await store.read(id("ab")), numbered(2));
      same("an append at the old count", await store.append(id("a"), 2, [{}]), false);
      await add(store, id("a"), 0, [{ fresh: true }]);
      same("the new log", await store.read(id("a")), [{ fresh: true }]);
    },

    async "a delete that races with an append leaves no part of a log"(store, id) {
      for (let round = 0; round < 10; round++) {
        await add(store, id(), 0, numbered(2));
        await Promise.all([store.append(id(), 2, numbered(2)), store.delete(id())]);
        same("the log", await store.read(id()), []);
      }
    },

    async "distinct ids never share a log"(store, id) {
      const ids = awkwardNames(id).map(id);
      for (const [n, each] of ids.entries()) await add(store, each, 0, [{ n }]);
      for (const [n, each] of ids.entries()) {
        same(`the log of ${show(each)}`, await store.read(each), [{ n }]);
        await store.delete(each);
      }
      for (const name of ["__proto__", "constructor"]) same(`the log of "${name}"`, await store.read(name), []);
    },
  };
}

function valueChecks(): Record<string, Check<Store>> {
  const roundTrip = async (store: Store, id: string, entries: Entry[]) => {
    await add(store, id, 0, entries);
    same("the log", await store.read(id), entries);
  };
  return {
    "every JSON value survives": (store, id) =>
      roundTrip(store, id(), [
        {},
        { values: [null, true, false, 0, -1.5, 1e300, Number.MAX_SAFE_INTEGER, "", "007", [], { a: [{}] }] },
        { text: "\0 \ud800 \udc00 😀 \ufeff \uffff \u2028 ' \" \\ \\u0000 \r\n ? $1", "\0\ud800": 1 },
        JSON.parse('{"__proto__":{"kept":true}}'),
      ]),

    async "an entry of several megabytes survives"(store, id) {
      // The two runs of pairs are one unit out of step, so that a cut at any fixed length meets a pair.
      const pairs = "😀".repeat(300_000);
      const entries = [{ n: 0 }, { text: `${pairs}x${pairs}` }, { text: "\ufeff".repeat(1_000_000) }, { n: 3 }];
      await roundTrip(store, id(), entries);
      same("read(id, 3)", await store.read(id(), 3), entries.slice(3));
    },

    "many small entries that add up to megabytes survive": (store, id) =>
      roundTrip(store, id(), numbered(1200, "x".repeat(2500))),

    async "the log shares no object with its callers"(store, id) {
      const entry = { list: [1] };
      await add(store, id(), 0, [entry]);
      same("whether the caller's entry was frozen", Object.isFrozen(entry) || Object.isFrozen(entry.list), false);
      entry.list.push(2);
      const read = await store.read(id());
      same("the log after its writer changed an entry", read, [{ list: [1] }]);
      // Reflect.set leaves a frozen value alone, and a store may well hand those out.
      Reflect.set(read[0]?.list as object, 0, "changed");
      Reflect.set(read, "length", 0);
      same("the log after a reader changed it", await store.read(id()), [{ list: [1] }]);
    },
  };
}

function afterChecks(): Record<string, Check<Store>> {
  return {
    async "an append that names another entry than the last is refused"(store, id) {
      same("an append after an entry, to an empty log", await store.append(id(), 0, [{ after: "a" }]), false);
      const log: Entry[] = [];
      const lasts = [{ id: "b" }, { id: "\0\ud800'?" }, { id: "i".repeat(1000) }, { text: "x".repeat(1e6), id: "c" }];
      for (const last of lasts) {
        const batch = [{ id: "a", after: log.at(-1)?.id }, last];
        await add(store, id(), log.length, batch);
        log.push(...batch);
        for (const after of ["a", "", last.id.slice(0, -1), `${last.id} `]) {
          same(`an append after ${show(after)}`, await store.append(id(), log.length, [{ after }]), false);
        }
      }
      await add(store, id(), log.length, [{ after: "c" }]);
      same("an append after an entry with no id", await store.append(id(), log.length + 1, [{ after: "c" }]), false);
      same("the log", await store.read(id()), [...log, { after: "c" }]);
    },

    async "a writer of a deleted log cannot append to a new one of the same length"(store, id) {
      await add(store, id(), 0, [{ id: "old" }]);
      await store.delete(id());
      await add(store, id(), 0, [{ id: "new" }]);
      same("the old writer's append", await store.append(id(), 1, [{ after: "old" }]), false);
      same("an append at the wrong count", await store.append(id(), 2, [{ after: "new" }]), false);
      const racing = Array.from({ length: 6 }, () => store.append(id(), 1, [{ after: "new" }]));
      same("the number of racing appends that gave true", (await Promise.all(racing)).filter(Boolean).length, 1);
      same("the log", await store.read(id()), [{ id: "new" }, { after: "new" }]);
    },
  };
}

function listChecks(): Record<string, Check<With<"list">>> {
  return {
    async "list gives ids in UTF-16 order, a page at a time"(store, id) {
      const ids = awkwardNames(id).map(id);
      for (const each of ids) await add(store, each, 0, numbered(2));
      ids.sort();
      const prefix = id("");
      same("the list", await store.list({ prefix }), ids);
      for (let start = 0; start <= ids.length; start += 4) {
        const page = await store.list({ prefix, after: ids[start - 1], limit: 4 });
        same(`the page from ${start}`, page, ids.slice(start, start + 4));
      }
      same("a page after an unknown id", await store.list({ prefix, after: id("B"), limit: 1 }), [id("\\")]);
      same("a page after the prefix's end", await store.list({ prefix: id("a"), after: id("c") }), []);
      same("a page of 0", await store.list({ prefix, limit: 0 }), []);
      same("the length of a page with no prefix", (await store.list({ limit: 2 })).length, 2);
    },

    async "list takes its prefix literally"(store, id) {
      const ids = awkwardNames(id).map(id);
      for (const each of ids) await add(store, each, 0, [{}]);
      for (const prefix of ids) {
        const expected = ids.filter((each) => each.startsWith(prefix)).sort();
        same(`the list for the prefix ${show(prefix)}`, await store.list({ prefix }), expected);
      }
    },

    async "list leaves out sessions that have no entries"(store, id) {
      for (const name of ["kept", "deleted"]) await add(store, id(name), 0, [{}]);
      await store.delete(id("deleted"));
      await store.read(id("read"));
      await store.append(id("empty"), 0, []);
      await store.append(id("refused"), 1, [{}]);
      same("the list", await store.list({ prefix: id("") }), [id("kept")]);
    },
  };
}

function lockChecks(): Record<string, Check<With<"lock">>> {
  const ran = async () => "ran";
  return {
    async "a lock has one holder at a time, who can read and append"(store, id) {
      let holders = 0;
      const work = async (n: number) => {
        same("the number of holders", ++holders, 1);
        await add(store, id(), (await store.read(id())).length, [{ n }]);
        holders--;
        return n;
      };
      const numbers = Array.from({ length: 12 }, (_, n) => n);
      const results = Promise.all(numbers.map((n) => store.lock(id(), () => work(n))));
      same("the results of lock", await soon("twelve turns at a lock", results), numbers);
    },

    async "a lock passes on its work's failure, and is then free"(store, id) {
      const failure = new Error("the work failed");
      await rejects(
        "lock",
        store.lock(id(), () => Promise.reject(failure)),
        failure,
      );
      same("the next lock", await soon("the next lock", store.lock(id(), ran)), "ran");
    },

    async "ifAvailable skips a held lock, and takes a free one"(store, id) {
      const { signal } = new AbortController();
      const probe = (name: string) => soon("ifAvailable", store.lock(id(name), ran, { ifAvailable: true, signal }));
      let held: unknown = "never asked";
      await store.lock(id("a"), async () => {
        held = await probe("a");
        for (const name of ["A", "a\0"]) same("ifAvailable on another id", await probe(name), "ran");
      });
      same("ifAvailable on a held lock", held, undefined);
      same("ifAvailable on a freed lock", await probe("a"), "ran");
    },

    async "a signal ends the wait for a lock, and the work never runs"(store, id) {
      const reason = new Error("stopped waiting");
      const controller = new AbortController();
      const { signal } = controller;
      let runs = 0;
      const work = async () => runs++;
      let next: Promise<unknown> | undefined;
      await store.lock(id(), async () => {
        const waiting = store.lock(id(), work, { signal });
        next = store.lock(id(), ran).catch((error) => error);
        controller.abort(reason);
        await rejects("an aborted wait", waiting, reason);
        same(
          "ifAvailable after it",
          await soon("ifAvailable", store.lock(id(), ran, { ifAvailable: true })),
          undefined,
        );
      });
      same("the waiter behind it", await soon("the waiter behind it", next), "ran");
      await rejects("a lock whose signal had fired", store.lock(id(), work, { signal }), reason);
      same("the number of aborted works that ran", runs, 0);
    },

    async "a signal does not take a lock from its holder"(store, id) {
      const controller = new AbortController();
      const work = async () => {
        controller.abort();
        await store.read(id());
        return [await soon("ifAvailable", store.lock(id(), ran, { ifAvailable: true }))];
      };
      same("ifAvailable after the abort", await store.lock(id(), work, { signal: controller.signal }), [undefined]);
    },
  };
}

function watchChecks(): Record<string, Check<With<"watch">>> {
  /** Appends until a new watcher hears it. One that has to connect first may miss the earliest. */
  async function appendUntilHeard(store: With<"watch">, id: string) {
    let at = (await store.read(id)).length;
    const before = at;
    let reading: Promise<readonly Entry[]> | undefined;
    const stop = store.watch(id, () => {
      reading ??= store.read(id, before);
    });
    try {
      for (let waitMs = 1; !reading; waitMs *= 2) {
        if (waitMs > patienceMs / 2) throw new Error("a watcher was not called after an append.");
        await add(store, id, at++, [{}]);
        await new Promise((resolve) => setTimeout(resolve, waitMs));
      }
      same("whether a watcher could read what was appended", (await reading).length > 0, true);
    } finally {
      stop();
    }
  }
  return {
    async "watchers hear appends to their own session, until they stop"(store, id) {
      const calls = { stopped: 0, otherSession: 0, active: 0 };
      const stop = store.watch(id(), () => calls.stopped++);
      const stops = [store.watch(id("b"), () => calls.otherSession++), store.watch(id(), () => calls.active++)];
      try {
        stop();
        await appendUntilHeard(store, id());
        await appendUntilHeard(store, id());
        same("who was called", { ...calls, active: calls.active > 1 }, { stopped: 0, otherSession: 0, active: true });
      } finally {
        for (const each of stops) each();
      }
    },
  };
}

function numbered(length: number, tag = ""): Entry[] {
  return Array.from({ length }, (_, n) => ({ n, tag }));
}

async function add(store: Store, id: string, at: number, entries: readonly Entry[]): Promise<void> {
  same(`an append to ${show(id)} at its count of ${at}`, await store.append(id, at, entries), true);
}

async function rejects(what: string, promise: Promise<unknown>, expected: Error): Promise<void> {
  const outcome = promise.then(
    () => "resolved",
    (error) => (error === expected ? undefined : `rejected with another error (${messageOf(error)})`),
  );
  const wrong = await soon(what, outcome);
  if (wrong) throw new Error(`${what} should reject with the error "${expected.message}" itself, but ${wrong}.`);
}

async function soon<T>(what: string, promise: T | Promise<T>): Promise<T> {
  let timer: ReturnType<typeof setTimeout> | undefined;
  const late = new Promise<never>((_, reject) => {
    timer = setTimeout(() => reject(new Error(`${what} had not settled after ${patienceMs} ms.`)), patienceMs);
  });
  return Promise.race([promise, late]).finally(() => clearTimeout(timer));
}
