import { textOf } from "../core/messages/read.ts";
import type { Json, Message, Part } from "../core/types/messages.ts";
import { view } from "../session/compaction/view.ts";
import { isReferencePart } from "../session/files/references.ts";
import { settledHistory } from "../session/log/history.ts";
import { type Trace, traceOf } from "./trace/read.ts";
import { isOverdue, rowsOf, type Span, type Turn } from "./trace/spans.ts";

/** The conversation's own spans in a turn, without those of its sub-agents. */
function ownSpans({ spans }: Turn): Span[] {
  return spans.flatMap((span) => (span.kind === "run" ? span.children : span));
}

/** The messages that began the turn. Input that was steered in later is not among them. */
export function inputsOf(turn: Turn): Span[] {
  const own = ownSpans(turn);
  const firstReply = own.findIndex(({ kind }) => kind === "model");
  return own
    .slice(0, firstReply < 0 ? undefined : firstReply)
    .filter(({ kind }) => kind === "input" || kind === "notice");
}

/** The turn as a case for `evaluate`. `undefined` if it has no input. */
export function caseOf({ id, entries }: Trace, turn: Turn): object | undefined {
  const inputs = inputsOf(turn);
  if (!inputs[0]) return undefined;
  // The conversation as it was then, which a later rewind or summary may have changed.
  const { state } = traceOf({ id, entries: entries.slice(0, inputs[0].entry) });
  const history = view(settledHistory(state), state.compactions.at(-1)).map(withoutStoredFiles);
  const answers = answersIn(turn);
  return {
    name: `${id} #${turn.number}`,
    history: history.length > 0 ? history : undefined,
    input: simplest(inputs.map(({ message }) => withoutStoredFiles(message as Message))),
    answers: answers.length > 0 ? Object.fromEntries(answers) : undefined,
    expected: textOf(ownSpans(turn).findLast(({ kind }) => kind === "model")?.message) || undefined,
  };
}

function simplest(messages: readonly Message[]): unknown {
  const [first, second] = messages;
  if (second || first?.role !== "user" || first.notice) return messages;
  return first.content.length === 1 && first.content[0]?.type === "text" ? textOf(first) : first.content;
}

/** A reference works only in its own conversation, so a line that says so takes its place. */
function withoutStoredFiles(message: Message): Message {
  const content = message.content.map(
    (part): Part =>
      isReferencePart(part) ? { type: "text", text: `[file left out: ${part.name ?? part.mediaType}]` } : part,
  );
  return { ...message, content };
}

/** A case has one answer for each tool. Where a turn had several, the last stands. */
function answersIn({ spans }: Turn): [tool: string, answer: Json][] {
  const questions = rowsOf(spans).flatMap(({ span }) => span.questions ?? []);
  return questions.flatMap(({ pending, answer, settledAt }): [string, Json][] => {
    if (!answer) return isOverdue(pending, settledAt) ? [[pending.call.name, false]] : [];
    const { approved, reason, input, result, rich } = answer;
    if (approved === undefined)
      return [[pending.call.name, { result: rich ? textOf(result as never) : (result ?? null) }]];
    const isPlain = reason === undefined && input === undefined;
    return [[pending.call.name, isPlain ? approved : ({ approved, reason, input } as Json)]];
  });
}
