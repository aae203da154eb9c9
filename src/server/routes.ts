import { isString } from "../core/util/check.ts";
import { readAsk, readKey, readUserInput } from "./input.ts";
import { type Protocol, readSend } from "./protocol.ts";
import { badRequest } from "./replies.ts";

/** isolane's own protocol. */
export const routes: Protocol["routes"] = {
  "": { DELETE: ({ perform }) => perform({ type: "delete" }) },
  "/messages": { GET: ({ perform }) => perform({ type: "messages" }) },
  "/stop": { POST: ({ perform }) => perform({ type: "stop" }) },
  "/events": {
    GET: ({ perform, request }) =>
      perform({ type: "events", after: request.headers.get("last-event-id") ?? undefined }),
  },
  "/runs": {
    async POST(exchange) {
      const key = exchange.request.headers.get("idempotency-key");
      const send = await readSend(exchange, (body) => ({
        ...readAsk(body, exchange.editInputs),
        key: key ? readKey("Idempotency-Key", key) : undefined,
      }));
      return exchange.perform({ type: "send", ...send });
    },
  },
  "/steer": {
    async POST({ allow, body, perform }) {
      await allow("steer");
      return perform({ type: "steer", input: readUserInput((await body()).input) });
    },
  },
  "/rewind": {
    async POST({ allow, body, perform }) {
      await allow("rewind");
      const { messageId } = await body();
      if (!isString(messageId)) throw badRequest('Send the id of a user\'s message as "messageId".');
      return perform({ type: "rewind", messageId });
    },
  },
};
