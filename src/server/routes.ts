import { isString } from "../core/util/check.ts";
import { readId, readKey, readRunBody, readUserInput, readWindow } from "./input.ts";
import { decodeSegment } from "./path.ts";
import { type Exchange, type Protocol, readSend } from "./protocol.ts";
import { badRequest } from "./replies.ts";

/** isolane's own protocol. */
export const routes: Protocol["routes"] = {
  "": { DELETE: ({ perform }) => perform({ type: "delete" }) },
  "/messages": { GET: getMessages },
  "/events": { GET: getEvents },
  "/files/*": { GET: getFile },
  "/runs": { POST: postRun },
  "/stop": { POST: ({ perform }) => perform({ type: "stop" }) },
  "/steer": { POST: postSteer },
  "/rewind": { POST: postRewind },
};

async function getMessages({ allow, perform, request }: Exchange): Promise<Response> {
  await allow("read");
  return perform({ type: "messages", window: readWindow(new URL(request.url).searchParams) });
}

function getEvents({ perform, request }: Exchange): Promise<Response> {
  return perform({ type: "events", after: request.headers.get("last-event-id") ?? undefined });
}

function getFile({ perform, route }: Exchange): Promise<Response> {
  return perform({ type: "file", reference: decodeSegment("The file's reference", route.slice("/files/".length)) });
}

async function postRun(exchange: Exchange): Promise<Response> {
  const key = exchange.request.headers.get("idempotency-key");
  const send = await readSend(exchange, (body) => ({
    ...readRunBody(body, exchange.editInputs),
    type: "send" as const,
    key: key ? readKey("Idempotency-Key", key) : undefined,
    log: readId('"log"', body.log ?? undefined),
  }));
  const response = await exchange.perform(send);
  // Only the log says whose run it is, so `authorize` is asked for `answer` once that turns out to be needed.
  if (!send.carryOn || response.status !== 403) return response;
  await response.body?.cancel();
  return exchange.perform({ ...send, mayAnswer: true });
}

async function postSteer({ allow, body, perform }: Exchange): Promise<Response> {
  await allow("steer");
  const { input, log } = await body();
  return perform({ type: "steer", input: readUserInput(input), log: readId('"log"', log ?? undefined) });
}

async function postRewind({ allow, body, perform }: Exchange): Promise<Response> {
  await allow("rewind");
  const { messageId, log } = await body();
  if (!isString(messageId)) throw badRequest('Send the id of a user\'s message as "messageId".');
  return perform({ type: "rewind", messageId, log: readId('"log"', log ?? undefined) });
}
