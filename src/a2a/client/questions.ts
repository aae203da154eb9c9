import type { Answer, Json, Pending, ToolContext } from "../../core/index.ts";
import { pause, toJson } from "../../extension/index.ts";
import type { Remote } from "./connection.ts";
import { exchange, type Outcome, type TaskIds, textIn, withdraw } from "./exchange.ts";
import type { WirePart } from "./task-view.ts";

/** What a paused call keeps of a remote task that waits for input. */
export interface Waiting extends TaskIds {
  /** `remoteId` is set where the remote agent named a call of its own, as ours do. */
  readonly questions: readonly { readonly pending: Pending; readonly remoteId?: string }[];
  readonly answers: readonly Answer[];
}

/** The name of a call that waits for a result. A remote agent does not pick it, or it could call a page's own tools. */
const QUESTION_NAME = "remote_question";

/** The calls that the task waits for, if it lists them as `a2aHandler` does. */
export function callsIn(parts: readonly WirePart[]): readonly Pending[] | undefined {
  const isPending = (each: Partial<Pending> | null): boolean =>
    (each?.type === "approval" || each?.type === "result") &&
    typeof each.call?.id === "string" &&
    typeof each.call.name === "string";
  const lists = parts.map(({ data }) => (data as { pending?: unknown } | null | undefined)?.pending);
  return lists.findLast((list): list is Pending[] => Array.isArray(list) && list.length > 0 && list.every(isPending));
}

/** Pauses the run for what a remote task asks. The ids are new each time, so a late answer cannot meet a later question. */
export function pauseFor({ parts, contextId, taskId }: TaskIds & { readonly parts: readonly WirePart[] }): unknown {
  const ask = (type: Pending["type"], name: string, input: Json): Pending => ({
    type,
    call: { id: crypto.randomUUID(), name, input },
  });
  const text = textIn(parts);
  const data = parts.flatMap((part) => (part.data === undefined ? [] : [part.data]));
  const questions = callsIn(parts)?.map(({ type, call: { id, name, input = null } }) => ({
    remoteId: id,
    pending: type === "approval" ? ask(type, name, input) : ask(type, QUESTION_NAME, { text, call: { name, input } }),
  })) ?? [{ pending: ask("result", QUESTION_NAME, { text, ...(data.length > 0 && { data }) }) }];
  return pauseWith({ contextId, taskId, questions, answers: [] });
}

function pauseWith(waiting: Waiting): unknown {
  return pause({ state: waiting, pending: unanswered(waiting) });
}

function unanswered({ questions, answers }: Waiting): Pending[] {
  return questions
    .map(({ pending }) => pending)
    .filter(({ call }) => !answers.some(({ callId }) => callId === call.id));
}

/** Goes on from a pause. Once every question has its answer they are sent together, and `finish` gets the outcome. */
export async function sendAnswers<App>(
  remote: Remote<App>,
  resumed: { readonly state: Json | undefined; readonly answers: readonly Answer[] },
  ctx: ToolContext<App>,
  finish: (outcome: Outcome) => unknown,
): Promise<unknown> {
  const before = resumed.state as unknown as Waiting;
  const waiting = { ...before, answers: [...before.answers, ...resumed.answers] };
  if (unanswered(waiting).length > 0) return pauseWith(waiting);

  const { contextId, taskId = "", questions, answers } = waiting;
  const remoteIds = new Map(questions.map(({ pending, remoteId }) => [pending.call.id, remoteId]));
  const send = async (part: WirePart) => finish(await exchange(remote, { contextId, taskId, parts: [part] }, ctx));
  if (questions[0]?.remoteId !== undefined) {
    const forRemote = answers.map((answer) => ({ ...answer, callId: remoteIds.get(answer.callId) }));
    return send({ data: toJson({ answers: forRemote }) as Json });
  }
  const answer = answers[0] as Answer;
  if ("result" in answer) {
    const { result } = answer;
    return send(typeof result === "string" || result === null ? { text: String(result) } : { data: result as Json });
  }
  await withdraw(remote, taskId, ctx);
  const summary = "the remote agent asked a question, which was declined";
  return finish({ type: "failed", summary, reason: answer.reason ?? "", mayHaveActed: false });
}
