import type { ChatStorage, OutboxItem } from "./types.ts";

/** How many withdrawn ids a storage remembers. */
const MAX_WITHDRAWN = 50;

export interface OutboxEntry extends OutboxItem {
  /** The log that it was written for. It never enters another, so it cannot bring a deleted conversation back. */
  readonly log?: string;
  /** With `id`, its idempotency key. It grows when a run has used the key up and not stored the input. */
  readonly round: number;
  /** The id of the conversation's last message when it was first sent, or "". Its stored copy lies behind that. */
  readonly after?: string;
  readonly steer?: boolean;
}

interface Saved {
  readonly items: OutboxEntry[];
  /** Tells a tab that holds a copy of an item not to send it. */
  readonly withdrawn: string[];
}

/** Input that is not stored yet. Tabs may share a storage, so each write changes one item and leaves the rest. */
export class Outbox {
  entries: readonly OutboxEntry[];
  readonly #storage: () => ChatStorage | undefined;
  readonly #key: string;
  readonly #onChange: () => void;

  constructor(storage: () => ChatStorage | undefined, key: string, onChange: () => void) {
    this.#storage = storage;
    this.#key = key;
    this.#onChange = onChange;
    this.entries = this.#read().items.map((item) => (item.state === "failed" ? item : { ...item, state: "waiting" }));
  }

  get(id: unknown): OutboxEntry | undefined {
    return this.entries.find((each) => each.id === id);
  }

  /** Adds an entry, at the end or in the place of the one with the id `at`. */
  put(entry: OutboxEntry, at = entry.id): void {
    this.#change((list) =>
      list.some(({ id }) => id === at) ? list.map((each) => (each.id === at ? entry : each)) : [...list, entry],
    );
  }

  update(id: string, fields: Partial<OutboxEntry>): void {
    const entry = this.current(id);
    if (entry) this.put({ ...entry, ...fields });
  }

  remove(id: string, withdrawn?: boolean): void {
    this.#change((list) => list.filter((each) => each.id !== id), withdrawn ? [id] : []);
  }

  /** The entry, unless this tab or another has withdrawn it. */
  current(id: string): OutboxEntry | undefined {
    if (this.#read().withdrawn.includes(id)) this.remove(id);
    return this.get(id);
  }

  #read(): Saved {
    try {
      const { items, withdrawn } = JSON.parse(this.#storage()?.getItem(this.#key) as string) as Saved;
      const isSound = (item: OutboxEntry): boolean =>
        typeof item?.id === "string" && (typeof item.input === "string" || Array.isArray(item.input));
      return { items: items.filter(isSound), withdrawn: [...withdrawn] };
    } catch {
      // There is no storage, or it is forbidden, empty or holds something else.
      return { items: [], withdrawn: [] };
    }
  }

  #change(change: (list: readonly OutboxEntry[]) => OutboxEntry[], newlyWithdrawn: string[] = []): void {
    this.entries = change(this.entries);
    this.#onChange();
    const saved = this.#read();
    const items = change(saved.items);
    const withdrawn = [...saved.withdrawn, ...newlyWithdrawn].slice(-MAX_WITHDRAWN);
    if (this.#write({ items, withdrawn })) return;
    // One photo can be more than localStorage takes, and what was typed with it must not be lost for that.
    this.#write({ items: items.map((item) => (saved.items.includes(item) ? item : withoutFiles(item))), withdrawn });
  }

  /** False if the storage is full or forbidden, which must not stop a send. */
  #write(saved: Saved): boolean {
    try {
      if (saved.items[0] || saved.withdrawn[0]) this.#storage()?.setItem(this.#key, JSON.stringify(saved));
      else this.#storage()?.removeItem(this.#key);
      return true;
    } catch {
      return false;
    }
  }
}

/** A failed entry, less its files' bytes. Any other stays whole, since the next page would send it unasked. */
function withoutFiles(entry: OutboxEntry): OutboxEntry {
  if (entry.state !== "failed" || typeof entry.input === "string") return entry;
  const input = entry.input.filter((part) => part.type !== "file" || !part.url.startsWith("data:"));
  const error = { code: "too-large", message: "This was not sent, and its files were too large to keep." };
  return input.length < entry.input.length ? { ...entry, input, error } : entry;
}
