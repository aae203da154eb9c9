import { toMessage } from "../../core/messages/read.ts";
import type { Journal } from "../../core/run/journal.ts";
import type { Message } from "../../core/types/messages.ts";
import type { Entry, Store } from "../../core/types/store.ts";
import { localLock } from "../../session/stores/local-lock.ts";

/** One append to a job's log, in the form in which a tool call keeps it. */
type Carrier = Message & { readonly jobEntries?: readonly Entry[] };

/**
 * The log of a job that runs inside a tool call. It is kept where a sub-agent's messages are, one message for each
 * append. So it is in the conversation's own log, or without a session in the paused call's `state`, and a rewind
 * or a deletion removes it.
 */
export class CallStore implements Store {
  readonly checksAfter = true;
  /** The conversation's lock is what keeps others out. This one says that a run which the log shows as open is dead. */
  readonly lock = localLock();
  readonly messages: Message[];
  readonly #journal: Journal | undefined;
  readonly #entries: Entry[];
  /** How many of the entries are in `messages`. */
  #recorded: number;
  #isBatching = false;

  constructor(history: readonly Carrier[], journal: Journal | undefined) {
    this.messages = [...history];
    this.#journal = journal;
    this.#entries = history.flatMap(({ jobEntries = [] }) => jobEntries);
    this.#recorded = this.#entries.length;
  }

  async read(_id: string, from = 0): Promise<Entry[]> {
    return this.#entries.slice(from);
  }

  async append(_id: string, at: number, entries: readonly Entry[]): Promise<boolean> {
    if (at !== this.#entries.length) return false;
    if (!this.#isBatching) await this.#record([...this.#entries.slice(this.#recorded), ...entries]);
    for (const entry of entries) this.#entries.push(entry);
    return true;
  }

  /** The log goes with its conversation. */
  async delete(): Promise<void> {}

  /** What `work` appends is stored together with the next append after it, all or nothing. */
  async batch<T>(work: () => Promise<T>): Promise<T> {
    this.#isBatching = true;
    try {
      return await work();
    } finally {
      this.#isBatching = false;
    }
  }

  async #record(jobEntries: readonly Entry[]): Promise<void> {
    const message = toMessage({ role: "user", content: [], jobEntries });
    this.#journal?.record(message);
    // Of a journal's methods, only this one says when all before it is stored.
    await this.#journal?.startTool("job", "resumable");
    this.messages.push(message);
    this.#recorded += jobEntries.length;
  }
}
