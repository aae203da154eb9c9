import { conversation, durableAgent } from "../../dist/cloudflare.js";
import { support } from "./agent.mjs";

/** Outside the objects, so that reading it wakes none. */
let fired = 0;

export class Conversation extends durableAgent({ agent: support }) {
  constructor(state, env) {
    super(state, env);
    this.storage = state.storage;
  }

  alarm(info) {
    fired++;
    return super.alarm(info);
  }

  async fetch(request) {
    return request.url.endsWith("/alarm") ? Response.json(await this.storage.getAlarm()) : super.fetch(request);
  }
}

export default {
  async fetch(request, { OBJECTS }) {
    const [, action, id] = new URL(request.url).pathname.split("/");
    if (action === "fired") return Response.json(fired);
    if (action === "alarm") return OBJECTS.get(OBJECTS.idFromName(id)).fetch("http://object/alarm");
    await conversation(OBJECTS, id).send("Refund order 17.");
    const [{ expiresAt }] = await conversation(OBJECTS, id).pending();
    return Response.json(expiresAt);
  },
};
