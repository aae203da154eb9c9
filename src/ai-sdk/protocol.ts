import type { Pending } from "../core/types/messages.ts";
import type { Body } from "../server/body.ts";
import { withFileLinks } from "../server/bridge/file-links.ts";
import { awaitedAnswers, objectsIn, postedInput, readPosted, readSnapshot } from "../server/bridge/posted.ts";
import { relay } from "../server/bridge/relay.ts";
import { noticeIn } from "../server/bridge/ui-events.ts";
import { type Exchange, type Protocol, readSend } from "../server/protocol.ts";
import { json } from "../server/replies.ts";
import { uiChunks } from "./chunks.ts";
import { replyId, toUiMessages } from "./messages.ts";

/**
 * Serves the AI SDK's `useChat` at `/:id/ai-sdk`.
 *
 * @example
 * const handle = handler({ agent, store, authorize, protocols: [aiSdk()] });
 */
export function aiSdk(): Protocol {
  return { routes: { "/ai-sdk": { POST: post, GET: history }, "/ai-sdk/*/stream": { GET: resume } } };
}

function readRequest(body: Body) {
  const { last } = readPosted(body);
  const parts = objectsIn(last.parts);
  if (last.role !== "user") return { parts };
  const said = parts
    .filter(({ type }) => type === "text" || type === "file")
    .map((part) => ({ ...part, name: part.filename }));
  const redo = body.trigger === "regenerate-message" || body.messageId === last.id;
  return { parts, input: postedInput(last.id, said), redo: redo ? String(last.id) : undefined };
}

function answerIn(parts: readonly Body[], { type, call }: Pending): object | undefined {
  const part = parts.findLast(({ toolCallId }) => toolCallId === call.id);
  if (type === "approval") {
    const [approval] = objectsIn([part?.approval]);
    return part?.state === "approval-responded"
      ? { approved: approval?.approved, reason: approval?.reason }
      : undefined;
  }
  if (part?.state === "output-error") return { result: `[error: ${String(part.errorText)}]` };
  return part?.state === "output-available" ? { result: part.output ?? null } : undefined;
}

async function post(exchange: Exchange): Promise<Response> {
  const { parts, input, redo } = await readSend(exchange, readRequest);
  if (!input) {
    const { pending } = await readSnapshot(exchange, { type: "status" });
    const response = await exchange.perform(awaitedAnswers(pending, (waiting) => answerIn(parts, waiting)));
    const shown = parts.map(({ toolCallId }) => toolCallId);
    return relay(exchange, response, uiChunks({ shown, asked: pending }));
  }
  if (redo !== undefined) {
    // First, so that nothing is taken back for one who may not send its replacement.
    await exchange.allow("send");
    // The message has the page's id if this page sent it, and else the server's. It may never have been stored.
    const [old] = (await readSnapshot(exchange, { type: "status", ids: [input.id, redo] })).messages;
    const rewound = old && (await exchange.perform({ type: "rewind", messageId: old.id }));
    if (rewound && !rewound.ok) return rewound;
  }
  const response = await exchange.perform({ type: "send", input, key: redo === undefined ? input.id : undefined });
  return relay(exchange, response, uiChunks({ messageId: replyId(input.id) }));
}

async function history(exchange: Exchange): Promise<Response> {
  const snapshot = await readSnapshot(exchange, { type: "messages" });
  const messages = snapshot.messages.map((message) => withFileLinks(exchange, message));
  return json({ messages: toUiMessages({ ...snapshot, messages }) });
}

/** Sends the whole reply under its own id, so that it replaces whatever the page has of it. */
async function resume(exchange: Exchange): Promise<Response> {
  const { messages, running } = await readSnapshot(exchange, { type: "status", lastRun: true });
  if (!running) return new Response(null, { status: 204 });
  const at = messages.findLastIndex(({ role }) => role === "user");
  const format = uiChunks({ messageId: replyId(messages[at]?.id ?? "") });
  // A notice is part of the reply that it sets off.
  const from = messages[at] && noticeIn(messages[at]) ? at : at + 1;
  return relay(exchange, await exchange.perform({ type: "events" }), format, {
    known: messages.slice(0, from),
    replayed: messages.slice(from),
  });
}
