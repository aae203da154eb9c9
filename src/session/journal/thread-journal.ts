import { seal, toMessages } from "../../core/messages/read.ts";
import { childrenOf, type Pause, type Started } from "../../core/messages/results.ts";
import type { Journal, Spent } from "../../core/run/journal.ts";
import type { Json, Message, ToolMessage, Usage } from "../../core/types/messages.ts";
import { inThread } from "../log/entries.ts";
import { childKey, isPending } from "../log/thread.ts";
import type { Writer } from "./writer.ts";

/** Writes the entries of one thread: the conversation's own, or those of a child run under the key `child`. */
export class ThreadJournal implements Journal {
  /** Set on a child that can be steered. */
  nextInput?: () => Promise<readonly Message[]>;
  /** Gives the input that waits for the first child of this thread's call. */
  protected inputForFirstChild?: () => readonly Message[];
  readonly #writer: Writer;
  readonly #child: string | undefined;
  /** The messages that are stored or queued, or that the run began with, by id. */
  readonly #known: Map<string, Message>;
  /** The ids of messages that went into the log with the run's first entry, and that listeners have not had. */
  readonly #storedEarly: Set<string>;
  readonly #children = new Map<string, ThreadJournal>();
  /** Its call has a result, so whatever a child that outlasts it still does is not part of the conversation. */
  #closed = false;

  constructor(
    writer: Writer,
    child: string | undefined,
    history: readonly Message[],
    storedEarly: readonly string[] = [],
  ) {
    this.#writer = writer;
    this.#child = child;
    this.#known = new Map(history.map((message) => [message.id, message]));
    this.#storedEarly = new Set(storedEarly);
  }

  /** With `background`, the message is the result that a call gets at once, and the call goes on by itself. */
  record(message: Message, background?: Pause): boolean {
    if (isRepeat(message, this.#known.get(message.id))) return false;
    this.#known.set(message.id, message);
    if (this.#closed || this.#storedEarly.delete(message.id)) return true;
    const stored = isPending(message) ? this.#storeChildren(message) : { message, background };
    void this.#writer.write(inThread(this.#child, { type: "message", ...stored }));
    if (message.role === "tool") this.#closeChildren(message.id);
    return true;
  }

  recordUsage(total: Usage): void {
    this.#writer.noteUsage(this.#child ?? "", total);
  }

  async startTool(result: string, started: Started): Promise<void> {
    if (this.#closed) throw new Error("the call that began this run has ended");
    const resumable = started === "resumable" || undefined;
    await this.#writer.write(inThread(this.#child, { type: "start", result, resumable }));
  }

  isAllowed(toolPath: string): boolean {
    return this.#writer.log.state.allowed.has(toolPath);
  }

  child(resultId: string, index: number, history: readonly Message[]): { journal: Journal; spent?: Spent } {
    const key = childKey(resultId, index);
    const earlier = this.#children.get(key);
    const journal = new ThreadJournal(this.#writer, key, history);
    journal.#closed = this.#closed;
    const input = index === 0 ? this.inputForFirstChild : undefined;
    if (input)
      journal.nextInput = () =>
        this.#writer
          .flush()
          .then(() => this.#writer.poll())
          .then(input);
    this.#children.set(key, journal);
    if (!earlier) return { journal, spent: this.#writer.state.spent.get(key) };
    // A middleware has called the tool again, and the new child must not inherit what the first one added.
    earlier.#close();
    const to = [...earlier.#known.keys()].find((id) => !journal.#known.has(id));
    if (to !== undefined && !this.#closed) void this.#writer.write(inThread(key, { type: "rewind", to }));
    return { journal };
  }

  /** Stores the messages of a pause's children that have no entry yet, and gives the pause without them. */
  #storeChildren(result: ToolMessage): { message: Message; withoutChildren?: true } {
    const pause = (result.state ?? {}) as Pause;
    const children = childrenOf(pause);
    if (!children.some((messages) => messages.length > 0)) return { message: result };
    children.forEach((messages, index) => {
      const key = childKey(result.id, index);
      const stored = this.#writer.state.children.get(key)?.messages ?? [];
      const journal = this.#children.get(key) ?? new ThreadJournal(this.#writer, key, stored);
      for (const message of toMessages(messages, "state.saved")) journal.record(message);
    });
    const { savedOthers: _, ...rest } = pause;
    return {
      message: seal({ ...result, state: Object.freeze({ ...rest, saved: Object.freeze([]) }) as Json }),
      withoutChildren: true,
    };
  }

  #closeChildren(resultId: string): void {
    for (let index = 0; this.#children.has(childKey(resultId, index)); index++) {
      const key = childKey(resultId, index);
      (this.#children.get(key) as ThreadJournal).#close();
      this.#children.delete(key);
    }
  }

  #close(): void {
    this.#closed = true;
    for (const journal of this.#children.values()) journal.#close();
  }
}

/** A middleware's copy of a message is announced again. Stored again, a pause would reopen an answered approval. */
function isRepeat(message: Message, earlier: Message | undefined): boolean {
  if (!earlier || earlier === message) return earlier !== undefined;
  const gist = (each: Message): string => {
    if (!isPending(each)) return JSON.stringify(each);
    const { saved: _, savedOthers: __, ...pause } = (each.state ?? {}) as Pause;
    return JSON.stringify([pause]);
  };
  return gist(earlier) === gist(message);
}
