import type { Pending } from "../core/types/messages.ts";
import { isString } from "../core/util/check.ts";
import { newId } from "../core/util/id.ts";
import type { Body } from "../server/body.ts";
import { awaitedAnswers, objectsIn, postedInput, readPosted, readSnapshot } from "../server/bridge/posted.ts";
import { relay } from "../server/bridge/relay.ts";
import type { Send } from "../server/command.ts";
import { type Exchange, type Protocol, readSend } from "../server/protocol.ts";
import { agUiEvents } from "./events.ts";

/**
 * Serves AG-UI clients at `/:id/ag-ui`.
 *
 * @example
 * const handle = handler({ agent, store, authorize, protocols: [agUi()] });
 */
export function agUi(): Protocol {
  return { routes: { "/ag-ui": { POST: post } } };
}

function toPart(part: Body): object {
  const [source] = objectsIn([part.source]);
  if (!source) return part;
  const { type, value, mimeType } = source;
  const url = type === "data" && isString(mimeType) && isString(value) ? `data:${mimeType};base64,${value}` : value;
  return { type: "file", url, mediaType: mimeType ?? (part.type === "image" ? "image/*" : undefined) };
}

function readRequest(body: Body) {
  const { messages, last } = readPosted(body);
  const said = isString(last.content) ? last.content : objectsIn(last.content).map(toPart);
  const resume = objectsIn(body.resume);
  // A client that kept none of the reply still ends with the user's old message when it answers.
  const answers = last.role !== "user" || resume.some(({ status }) => status === "resolved");
  return { body, messages, resume, input: answers ? undefined : postedInput(last.id, said) };
}

function answerIn(messages: readonly Body[], resume: readonly Body[], { type, call }: Pending): object | undefined {
  if (type === "result") {
    const result = messages.findLast(({ role, toolCallId }) => role === "tool" && toolCallId === call.id);
    return result && { result: isString(result.error) ? `[error: ${result.error}]` : (result.content ?? null) };
  }
  const entry = resume.find(({ interruptId }) => interruptId === call.id);
  const [payload] = objectsIn([entry?.payload]);
  return entry && { approved: entry.status === "resolved" && payload?.approved, reason: payload?.reason };
}

async function post(exchange: Exchange): Promise<Response> {
  const { body, messages, resume, input } = await readSend(exchange, readRequest);
  const send: Send = input
    ? { type: "send", input, key: input.id }
    : awaitedAnswers((await readSnapshot(exchange, { type: "status" })).pending, (waiting) =>
        answerIn(messages, resume, waiting),
      );
  const calls = messages.flatMap(({ toolCalls }) => objectsIn(toolCalls)).map(({ id }) => id);
  const answered = new Set(messages.map(({ toolCallId }) => toolCallId));
  const run = {
    threadId: isString(body.threadId) ? body.threadId : exchange.id,
    runId: isString(body.runId) ? body.runId : newId(),
  };
  return relay(
    exchange,
    await exchange.perform(send),
    agUiEvents(
      run,
      calls.filter((id) => !answered.has(id)),
    ),
  );
}
