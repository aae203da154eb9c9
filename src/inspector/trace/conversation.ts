import type { Pause } from "../../core/messages/results.ts";
import { soundUsage } from "../../core/run/usage.ts";
import type { ToolCall } from "../../core/types/messages.ts";
import type { BackgroundEntry, MessageEntry, RunEntry, StoredEntry } from "../../session/log/entries.ts";
import { openRunOf, type State } from "../../session/log/state.ts";
import { runsOf } from "../../session/runs.ts";
import { count, timeOf } from "../format.ts";
import { jobInCall } from "./job.ts";
import { addDetail, hide, newSpan, type Source, type Span, type Turn } from "./spans.ts";
import { answer, ask, newThread, type ThreadTrace, ThreadTracer } from "./threads.ts";

interface BackgroundTrace {
  readonly span: Span;
  readonly turn: Turn;
  readonly tracer: ThreadTracer;
  readonly thread: ThreadTrace;
}

/** Turns a conversation's entries into turns. Each entry is given to it after `state` has taken it. */
export class ConversationTracer {
  readonly #state: State;
  readonly #turns: Turn[] = [];
  readonly #tracer = new ThreadTracer(jobInCall);
  readonly #thread = newThread((source) => this.#run?.children ?? this.#turn(source).spans, true);
  /** By run id. A background call's runs have no span of their own. */
  readonly #runs = new Map<string, { readonly turn: Turn; readonly span?: Span }>();
  readonly #background = new Map<string, BackgroundTrace>();
  #run: Span | undefined;

  constructor(state: State) {
    this.#state = state;
  }

  add(entry: StoredEntry, source: Source): void {
    if (entry.type === "run" && !entry.repeated) this.#beginRun(entry, source);
    else if (entry.type === "message") this.#addMessage(entry, source);
    else if (entry.type === "start") this.#tracer.add(this.#thread, entry, source);
    else if (entry.type === "child") this.#tracer.addToChild(entry, source);
    else if (entry.type === "background") this.#addToBackground(entry, source);
    else if (entry.type === "rewind") this.#rewind(entry.to, source);
    else if (entry.type === "compact") this.#addSummary(entry, source);
    else if (entry.type === "end") this.#endRun(source);
    else if (entry.type === "stop" && this.#state.runs.has(entry.run)) {
      this.#addBeside(newSpan("event", "stop", source, { note: "The run was told to stop." }), source);
    }
    // A run that is cut off has no end, and is drawn as far as its last entry.
    const isByRun = entry.type === "message" || entry.type === "start" || entry.type === "child";
    if (this.#run && isByRun && openRunOf(this.#state)) this.#run.end = source.at;
  }

  #turn(source: Source): Turn {
    return this.#turns.at(-1) ?? this.#beginTurn(source);
  }

  #beginTurn({ at }: Source): Turn {
    const turn: Turn = { number: this.#turns.length + 1, start: at, spans: [], charges: [] };
    this.#turns.push(turn);
    this.#run = undefined;
    return turn;
  }

  #beginRun(entry: RunEntry, source: Source): void {
    const turn = entry.answers || entry.recovers ? this.#turn(source) : this.#beginTurn(source);
    const span = newSpan("run", runName(entry), source);
    addDetail(span, "Run id", entry.run);
    turn.spans.push(span);
    this.#runs.set(entry.run, { turn, span });
    this.#run = span;
    this.#tracer.beginRun(source);
    answer(this.#thread, entry.answers ?? [], entry.caller, source);
  }

  #endRun({ entry }: Source): void {
    this.#tracer.endRun();
    if (this.#run) this.#run.entry = entry;
  }

  #addMessage(entry: MessageEntry, source: Source): void {
    // A fork's messages were copied, and belong to no run.
    if (entry.message.role === "user" && !openRunOf(this.#state)) this.#beginTurn(source);
    const span = this.#tracer.add(this.#thread, entry, source);
    if (span?.call && entry.background) {
      this.#sendToBackground(entry.message.id, span as Span & { call: ToolCall }, entry.background, source);
    }
  }

  #sendToBackground(id: string, span: Span & { call: ToolCall }, { pending }: Pause, source: Source): void {
    const status = pending.length > 0 ? "paused" : "queued";
    Object.assign(span, { kind: "background", status, message: undefined });
    const tracer = new ThreadTracer(jobInCall);
    const thread = newThread(() => span.children, true);
    tracer.adopt(thread, id, span);
    ask(thread, span, pending, source);
    this.#background.set(id, { span, turn: this.#turn(source), tracer, thread });
  }

  #addToBackground({ call, entry }: BackgroundEntry, source: Source): void {
    const trace = this.#background.get(call);
    if (!trace) return;
    const { span, turn, tracer, thread } = trace;
    if (entry.type === "run") {
      this.#runs.set(entry.run, { turn });
      tracer.beginRun(source);
    } else if (entry.type === "answer") answer(thread, entry.answers, entry.caller, source);
    else if (entry.type === "child") tracer.addToChild(entry, source);
    else if (entry.type === "message" || entry.type === "start") tracer.add(thread, entry, source);
    else if (entry.type === "cancel") span.note = `Cancelled at ${timeOf(source.at)}.`;
    else if (entry.type === "progress") span.details = [["Latest progress", entry.data]];
    else if (entry.type === "end") {
      tracer.endRun();
      span.error ??= entry.error?.message;
    }
  }

  #rewind(to: string, source: Source): void {
    const before = this.#thread.byMessage.size;
    this.#tracer.add(this.#thread, { type: "rewind", to }, source);
    const note = `It took back ${count(before - this.#thread.byMessage.size, "message")}.`;
    this.#addBeside(newSpan("event", "rewind", source, { note }), source);
  }

  #addSummary(entry: StoredEntry & { type: "compact" }, source: Source): void {
    const { summary, from } = entry.compacted;
    const replaced = from === undefined ? undefined : this.#state.positions.get(from);
    const note = replaced
      ? `The model is sent this in place of the first ${count(replaced, "message")}.`
      : "The model is sent older tool results shortened.";
    const span = newSpan("summary", "compaction", source, { note, usage: soundUsage(entry.usage) });
    addDetail(span, "Summary", summary);
    if (span.usage) this.#turn(source).charges.push({ at: source.at, usage: span.usage });
    if (openRunOf(this.#state)) span.start = this.#tracer.startOfNext(this.#thread);
    this.#thread.lastAt = source.at;
    this.#addBeside(span, source);
  }

  /** Inside the run that is going on, or else after the last turn's runs. */
  #addBeside(span: Span, source: Source): void {
    (openRunOf(this.#state) && this.#run ? this.#run.children : this.#turn(source).spans).push(span);
  }

  finish(): Turn[] {
    for (const { id, status, startedAt, endedAt, usage, error, limit, caller, output } of runsOf(this.#state)) {
      const { turn, span } = this.#runs.get(id) ?? {};
      const sound = soundUsage(usage) ?? { input: 0, output: 0 };
      turn?.charges.push({ at: startedAt, usage: sound, failed: status === "failed" });
      if (!span) continue;
      Object.assign(span, { status, usage: sound, end: status === "running" ? undefined : (endedAt ?? span.end) });
      if (error) span.error = `${error.code}: ${error.message}`;
      if (limit) span.note = `It reached its ${limit} limit.`;
      addDetail(span, "Caller", caller);
      addDetail(span, "Output", output);
    }
    this.#tracer.finish();
    for (const { tracer } of this.#background.values()) tracer.finish();
    this.#markCompacted();
    return this.#turns;
  }

  /** Only the latest compaction applies. It never hides a system message. */
  #markCompacted(): void {
    const { compactions, positions, messages } = this.#state;
    const { from, shortened, kept } = compactions.at(-1) ?? {};
    const [summarisedTo, shortenedTo] = [positions.get(from ?? "") ?? 0, positions.get(shortened ?? "") ?? -1];
    messages.slice(0, Math.max(summarisedTo, shortenedTo + 1)).forEach(({ id, role }, position) => {
      if (role === "system" || (Array.isArray(kept) && kept.includes(id))) return;
      for (const span of this.#thread.byMessage.get(id) ?? []) {
        if (position < summarisedTo) hide(span, "summarised");
        else if (role === "tool") span.hidden = "shortened";
      }
    });
  }
}

function runName({ recovers, carriesOn, answers, woken, scheduled }: RunEntry): string {
  if (recovers) return "after a crash";
  if (carriesOn) return "carried on";
  if (answers) return woken ? "after a deadline" : "after an answer";
  if (scheduled !== undefined) return "scheduled";
  return woken ? "for a notice" : "for new input";
}
