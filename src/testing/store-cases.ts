import { AgentError, messageOf } from "../core/error.ts";

export interface StoreCase {
  readonly name: string;
  /** Rejects with an error that says what the store got wrong. */
  run(): Promise<void>;
}

/** `id` makes a session id that is the case's own, so that a store need not be empty. */
export type Check<S> = (store: S, id: (name?: string) => string) => Promise<void>;

/** Each case makes a store, and deletes the ids that it used. With `member`, it passes on a store that lacks that. */
export function toCases<S extends { delete(id: string): Promise<void> }>(
  makeStore: () => S | Promise<S>,
  checks: Record<string, Check<never>>,
  member?: keyof S,
): StoreCase[] {
  return Object.entries(checks).map(([name, check]) => ({
    name,
    async run() {
      const store = await makeStore();
      if (member && !store[member]) return;
      const scope = `suite-${Math.random().toString(36).slice(2).padEnd(10, "0").slice(0, 10)}/`;
      const used = new Set<string>();
      try {
        await check(store as never, (suffix = "a") => {
          used.add(scope + suffix);
          return scope + suffix;
        });
      } catch (cause) {
        throw new AgentError("store", `The store fails "${name}": ${messageOf(cause)}`, { cause });
      } finally {
        await Promise.allSettled([...used].map(async (id) => store.delete(id)));
      }
    },
  }));
}

/** Names that engines fold together, cut short or take for syntax. The last two make ids of the greatest length. */
export function awkwardNames(id: (name: string) => string): string[] {
  const long = Array.from({ length: 511 - id("").length }, (_, n) =>
    String.fromCharCode(0x4e00 + ((n * 7919) % 20_000)),
  );
  return [
    ...["a", "A", "a ", "a\0", "a\0b", "ab", "a%", "a_", "a*", "a/b", "b", "1", "01", "10", "2", "!00", "~", "\x7f"],
    ...["'", '"', "\\", "?", "$1", "'; --", "\u00e9", "e\u0301", "\ud83d", "\ud83e", "\ufffd", "😀", "\uffff"],
    ...["x", "y"].map((last) => long.join("") + last),
  ];
}

export function same(what: string, actual: unknown, expected: unknown): void {
  const [got, wanted] = [show(actual), show(expected)];
  if (got === wanted) return;
  let index = 0;
  while (got[index] === wanted[index]) index++;
  const start = Math.max(0, index - 60);
  const excerpt = (text: string) =>
    `${start ? "…" : ""}${text.slice(start, start + 160)}${text.length > start + 160 ? "…" : ""}`;
  throw new Error(`${what} should be ${excerpt(wanted)}, but was ${excerpt(got)}.`);
}

/** Keeps the order of keys, because a provider's prompt cache sees it in a stored tool input. */
export function show(value: unknown): string {
  return JSON.stringify(value) ?? "undefined";
}
