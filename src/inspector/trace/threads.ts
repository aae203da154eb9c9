import { callsOf, textOf, toMessages } from "../../core/messages/read.ts";
import { childrenOf, type Pause } from "../../core/messages/results.ts";
import { soundUsage } from "../../core/run/usage.ts";
import type { CheckedAnswer } from "../../core/tools/answers.ts";
import type { AssistantMessage, Json, Message, ToolCall, ToolMessage } from "../../core/types/messages.ts";
import { isNotice } from "../../session/background/notices.ts";
import type { ChildEntry, MessageEntry, ThreadEntry } from "../../session/log/entries.ts";
import { childKey } from "../../session/log/thread.ts";
import { hide, newSpan, type Question, type Source, type Span } from "./spans.ts";

/** The spans of one list of messages: a conversation's, a sub-agent's or an agent step's. */
export interface ThreadTrace {
  /** Where its next span goes. */
  readonly spans: (source: Source) => Span[];
  /** Its messages' ids, in order. */
  readonly ids: string[];
  /** The spans of each message. A call that paused has one for each run. */
  readonly byMessage: Map<string, Span[]>;
  /** By call id. Only the top thread has them, since answers name a sub-agent's calls by their paths from there. */
  readonly questions: Map<string, Question> | undefined;
  /** The calls of its last reply. */
  calls: TracedCall[];
  /** When it last wrote. The log has no start for a model call, so this stands for it. */
  lastAt: number | undefined;
  /** Set if its messages only carry the log of a workflow that was called as a tool. */
  job?: JobInCall;
}

export interface JobInCall {
  add(entry: unknown, source: Source): void;
  finish(): void;
}

interface TracedCall {
  readonly id: string;
  readonly call: ToolCall;
  readonly thread: ThreadTrace;
  span?: Span;
  /** The number of the run that `span` belongs to. A background call keeps one span through all its runs. */
  run?: number | "all";
}

export function newThread(spans: ThreadTrace["spans"], isTop: boolean): ThreadTrace {
  const questions = isTop ? new Map() : undefined;
  return { spans, ids: [], byMessage: new Map(), questions, calls: [], lastAt: undefined };
}

function addSpan(thread: ThreadTrace, messageId: string, span: Span, source: Source): void {
  const earlier = thread.byMessage.get(messageId);
  if (!earlier) thread.ids.push(messageId);
  thread.byMessage.set(messageId, [...(earlier ?? []), span]);
  thread.spans(source).push(span);
}

/** Turns the entries of threads that share their runs into spans. */
export class ThreadTracer {
  /** Child threads by their keys in the log. */
  readonly children = new Map<string, ThreadTrace>();
  /** By the id of each call's result. */
  readonly #calls = new Map<string, TracedCall>();
  readonly #running = new Set<Span>();
  #run = 0;
  #runStart: number | undefined;
  #lastAt: number | undefined;
  readonly #newJob: (spans: ThreadTrace["spans"]) => JobInCall;

  constructor(newJob: (spans: ThreadTrace["spans"]) => JobInCall) {
    this.#newJob = newJob;
  }

  finish(): void {
    for (const { job } of this.children.values()) job?.finish();
  }

  beginRun({ at }: Source): void {
    this.endRun();
    this.#run++;
    this.#runStart = at;
  }

  /** A call that has started and has no result by now will get none from this run. */
  endRun(): void {
    for (const span of this.#running) Object.assign(span, { status: "cut-off", end: this.#lastAt });
    this.#running.clear();
  }

  /** When whatever the thread writes next must have begun. */
  startOfNext({ lastAt }: ThreadTrace): number | undefined {
    return lastAt === undefined ? this.#runStart : Math.max(lastAt, this.#runStart ?? lastAt);
  }

  /** Makes `span` stand for a background call in all of its runs. */
  adopt(thread: ThreadTrace, id: string, span: Span & { call: ToolCall }): void {
    const traced: TracedCall = { id, call: span.call, thread, span, run: "all" };
    thread.calls = [traced];
    this.#calls.set(id, traced);
  }

  /** Gives the span of the entry's message or call, if it has one. */
  add(thread: ThreadTrace, entry: ThreadEntry, source: Source): Span | undefined {
    let span: Span | undefined;
    if (entry.type === "rewind") rewind(thread, entry.to, source);
    else if (entry.type === "start") span = this.#start(entry.result, source);
    else span = this.#addMessage(thread, entry, source);
    thread.lastAt = source.at ?? thread.lastAt;
    this.#lastAt = source.at ?? this.#lastAt;
    return span;
  }

  addToChild({ child, entry }: Pick<ChildEntry, "child" | "entry">, source: Source): void {
    const thread = this.children.get(child) ?? this.#addChild(child);
    if (thread) this.add(thread, entry, source);
  }

  #addChild(key: string): ThreadTrace | undefined {
    const parent = this.#calls.get(key.slice(0, key.lastIndexOf("/")));
    if (!parent) return undefined;
    const thread = newThread((source) => {
      const span = this.#spanOf(parent, source);
      if (span.kind === "tool") span.kind = "agent";
      return span.children;
    }, false);
    this.children.set(key, thread);
    return thread;
  }

  #spanOf(traced: TracedCall, source: Source): Span {
    if (traced.span && (traced.run === "all" || traced.run === this.#run)) return traced.span;
    const { call, thread, id } = traced;
    const span = newSpan("tool", call.name, source, { call });
    addSpan(thread, id, span, source);
    return Object.assign(traced, { span, run: this.#run }).span;
  }

  #start(resultId: string, source: Source): Span | undefined {
    const traced = this.#calls.get(resultId);
    if (!traced) return undefined;
    const span = this.#spanOf(traced, source);
    Object.assign(span, { status: "running", end: undefined, workStart: source.at, entry: source.entry });
    this.#running.add(span);
    return span;
  }

  #addMessage(thread: ThreadTrace, entry: MessageEntry, source: Source): Span | undefined {
    const { message } = entry;
    if (message.role === "tool") return this.#addResult(thread, message, source);
    if ("jobEntries" in message && Array.isArray(message.jobEntries) && !thread.questions) {
      thread.job ??= this.#newJob(thread.spans);
      for (const each of message.jobEntries) thread.job.add(each, source);
      return undefined;
    }
    const [earlier] = thread.byMessage.get(message.id) ?? [];
    if (earlier) return Object.assign(earlier, { message, entry: source.entry });
    const span = message.role === "assistant" ? this.#replySpan(thread, message, source) : inputSpan(message, source);
    addSpan(thread, message.id, span, source);
    return span;
  }

  #replySpan(thread: ThreadTrace, message: AssistantMessage, source: Source): Span {
    const { id, model = "model", finish, usage } = message;
    thread.calls = callsOf(message).map((call, index) => ({ id: `${id}.${index}`, call, thread }));
    for (const traced of thread.calls) this.#calls.set(traced.id, traced);
    const start = this.startOfNext(thread) ?? source.at;
    const status = finish === "stop" || finish === "tool-calls" ? undefined : finish;
    return newSpan("model", model, source, { start, message, status, usage: soundUsage(usage) });
  }

  #addResult(thread: ThreadTrace, message: ToolMessage, source: Source): Span {
    const { id, callId, name, status } = message;
    // A history that was brought in from elsewhere has ids of its own.
    const call = thread.calls.find(({ call }) => call.id === callId)?.call ?? { id: callId, name, input: null };
    const traced = this.#calls.get(id) ?? { id, call, thread };
    this.#calls.set(id, traced);
    const span = this.#spanOf(traced, source);
    const pause = (status === "pending" ? (message.state ?? {}) : {}) as Partial<Pause>;
    this.#addInlineChildren(id, pause as Pause, source);
    this.#running.delete(span);
    Object.assign(span, { message, end: source.at, entry: source.entry });
    span.status = status === "pending" ? "paused" : status;
    if (span.status === "error") span.error = textOf(message);
    if (status === "pending") ask(thread, span, pause.pending ?? [], source);
    else for (const each of thread.byMessage.get(id) ?? [span]) closeQuestions(each, source);
    return span;
  }

  /** Format 1 keeps a paused child's messages inside the pending result, and has no times for them. */
  #addInlineChildren(resultId: string, pause: Pause, { entry }: Source): void {
    childrenOf(pause).forEach((saved, index) => {
      const child = childKey(resultId, index);
      for (const message of toMessages(saved, "state.saved")) {
        const known = this.children.get(child)?.byMessage.get(message.id)?.at(-1)?.message;
        if (known && (known.role !== "tool" || known.status !== "pending")) continue;
        this.addToChild({ child, entry: { type: "message", message } }, { entry, at: undefined });
      }
    });
  }
}

function inputSpan(message: Message, source: Source): Span {
  const notice = isNotice(message) && "notice" in message ? message.notice : undefined;
  return newSpan(notice ? "notice" : "input", notice?.name ?? message.role, source, { message });
}

/** A question that outlasts a run stays on the span that first asked it. */
export function ask({ questions }: ThreadTrace, span: Span, pending: Pause["pending"], { at }: Source): void {
  for (const each of pending) {
    const earlier = questions?.get(each.call.id);
    if (!questions || (earlier && !earlier.settled)) continue;
    const question = { pending: each, askedAt: at };
    questions.set(each.call.id, question);
    span.questions = [...(span.questions ?? []), question];
  }
}

export function answer(thread: ThreadTrace, answers: readonly CheckedAnswer[], by: Json | undefined, { at }: Source) {
  for (const each of answers) {
    const question = thread.questions?.get(each.callId);
    if (question && !question.settled) Object.assign(question, { answer: each, answeredBy: by, ...settled(at) });
  }
}

export function closeQuestions({ questions = [] }: Span, { at }: Source): void {
  for (const question of questions) if (!question.settled) Object.assign(question, settled(at));
}

function settled(at: number | undefined): Partial<Question> {
  return { settled: true, settledAt: at };
}

function rewind(thread: ThreadTrace, to: string, source: Source): void {
  const { ids, byMessage } = thread;
  // The tool is being called again, with a new job.
  thread.job?.finish();
  thread.job = undefined;
  const from = ids.lastIndexOf(to);
  for (const id of from < 0 ? [] : ids.splice(from)) {
    for (const span of byMessage.get(id) ?? []) {
      hide(span, "rewound");
      closeQuestions(span, source);
    }
    byMessage.delete(id);
  }
}
