import { isString } from "../core/util/check.ts";
import type { Command } from "./command.ts";
import { fingerprintOf, readId, readKey, readRunBody, readUserInput, readWindow } from "./input.ts";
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
  "/cancel": { POST: postCancel },
  "/steer": { POST: postSteer },
  "/rewind": { POST: postRewind },
};

async function getMessages({ allow, perform, request }: Exchange): Promise<Response> {
  await allow("read");
  // As `?features` does, for a client that keeps to the plain URL.
  const wantsFeatures = /;\s*features=1/.test(request.headers.get("accept") ?? "");
  const window = readWindow(new URL(request.url).searchParams) ?? (wantsFeatures ? {} : undefined);
  return perform({ type: "messages", window });
}

function getEvents({ perform, request }: Exchange): Promise<Response> {
  return perform({ type: "events", after: request.headers.get("last-event-id") ?? undefined });
}

function getFile({ perform, route }: Exchange): Promise<Response> {
  return perform({ type: "file", reference: decodeSegment("The file's reference", route.slice("/files/".length)) });
}

async function postRun(exchange: Exchange): Promise<Response> {
  const send = await readSend(exchange, (body) => ({
    ...readRunBody(body, exchange.editInputs),
    type: "send" as const,
    key: idempotencyKey(exchange.request),
    log: readId('"log"', body.log ?? undefined),
  }));
  return send.carryOn ? performAnsweringIfNeeded(exchange, send) : exchange.perform(send);
}

async function postCancel(exchange: Exchange): Promise<Response> {
  await exchange.allow("stop");
  const { callId } = await exchange.body();
  if (!isString(callId)) throw badRequest('Send the id of a background call as "callId".');
  return performAnsweringIfNeeded(exchange, { type: "cancel", callId });
}

/** Only the log says whether the command needs `answer` too, so `authorize` is asked once that turns out to be so. */
async function performAnsweringIfNeeded(
  { perform }: Exchange,
  command: Extract<Command, { type: "send" | "cancel" }>,
): Promise<Response> {
  const response = await perform(command);
  if (response.status !== 403) return response;
  await response.body?.cancel();
  return perform({ ...command, mayAnswer: true });
}

async function postSteer({ allow, body, perform, request }: Exchange): Promise<Response> {
  await allow("steer");
  const given = await body();
  const input = readUserInput(given.input);
  const key = idempotencyKey(request);
  // A message enters once under its id. Other words under the same key get another id, and so are not lost.
  const id = key && `steer:${key}:${await fingerprintOf({ input })}`;
  return perform({ type: "steer", input: id ? { ...input, id } : input, log: readId('"log"', given.log ?? undefined) });
}

async function postRewind({ allow, body, perform }: Exchange): Promise<Response> {
  await allow("rewind");
  const { messageId, log } = await body();
  if (!isString(messageId)) throw badRequest('Send the id of a user\'s message as "messageId".');
  return perform({ type: "rewind", messageId, log: readId('"log"', log ?? undefined) });
}

function idempotencyKey(request: Request): string | undefined {
  const key = request.headers.get("idempotency-key");
  return key ? readKey("Idempotency-Key", key) : undefined;
}
