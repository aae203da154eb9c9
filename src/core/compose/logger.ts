import { checkOptions, rules } from "../../extension/index.ts";
import { type Event, type Message, textOf } from "../index.ts";

export interface LoggerOptions {
  /** Gets one line at a time. Default: the console. */
  readonly write?: (line: string) => void;
  /** Each entry is cut here. Default 1,000. */
  readonly maxChars?: number;
}

/**
 * An `onEvent` listener that prints a run. It keeps no state, so any number of runs may share one.
 *
 * @example
 * await assistant.run("Is it cold in Oslo?", { onEvent: logger() });
 */
export function logger(options: LoggerOptions = {}): (event: Event) => void {
  checkOptions("the options of logger()", options, { write: rules.function, maxChars: rules.positive });
  // As the first argument, a line would be read as a format.
  const { write = (line) => console.log("%s", line), maxChars = 1000 } = options;
  return (wrapped) => {
    const { event, path } = innermost(wrapped);
    // The call's id tells children that run side by side apart.
    const indent = path.length > 0 ? `${"  ".repeat(path.length)}${tag(path.at(-1))} ` : "";
    for (const entry of describe(event)) {
      const cut = entry.length > maxChars ? `${entry.slice(0, maxChars).toWellFormed()}…` : entry;
      // Further lines are marked, so that text cannot pose as an entry.
      for (const [at, line] of cut.split(/\r?\n/).entries()) write(visible(`${indent}${at > 0 ? "| " : ""}${line}`));
    }
  };
}

/** A child run's event, out of the progress that wraps it, with the ids of the calls that it lies inside. */
function innermost(event: Event, path: readonly string[] = []): { event: Event; path: readonly string[] } {
  if (event.type !== "tool-progress" || !event.child) return { event, path };
  return innermost(event.data as Event, [...path, event.callId]);
}

function describe(event: Event): string[] {
  if (event.type === "message") return describeMessage(event.message);
  if (event.type === "tool-progress") return [`… ${tag(event.callId)} ${JSON.stringify(event.data)}`];
  if (event.type === "retry") return [`retry in ${event.delayMs} ms (${event.error.code}): ${event.error.message}`];
  if (event.type !== "end") return [];
  const { status, limit, error, usage } = event;
  const why = limit ?? (error && `${error.code}: ${error.message}`);
  const cost = usage.cost === undefined ? "" : `, cost ${Number(usage.cost.toPrecision(3))}`;
  return [`end: ${status}${why ? ` (${why})` : ""}, ${usage.input} tokens in, ${usage.output} out${cost}`];
}

function describeMessage(message: Message): string[] {
  const files = message.content.map((part) => (part.type === "file" ? ` <${part.mediaType}>` : ""));
  const text = (textOf(message) + files.join("")).trim();
  if (message.role === "tool") {
    const time = message.durationMs === undefined ? "" : ` in ${message.durationMs} ms`;
    return [`← ${message.name} ${tag(message.callId)} ${message.status}${time}: ${text}`];
  }
  const calls = message.content
    .filter((part) => part.type === "tool-call")
    .map(({ name, id, input }) => `→ ${name} ${tag(id)} ${JSON.stringify(input)}`);
  return text ? [`${message.role}: ${text}`, ...calls] : calls;
}

function tag(callId: string | undefined): string {
  return `[${String(callId).slice(-6)}]`;
}

/** Control characters drive a terminal, and direction marks reorder a line. Both are shown as escapes. */
function visible(line: string): string {
  return line.replace(/(?!\t)[\p{Cc}\p{Bidi_Control}\u2028\u2029]/gu, (character) => {
    return `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`;
  });
}
