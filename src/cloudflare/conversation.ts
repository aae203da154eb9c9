import { type ServerConversation, serverConversation } from "../server/direct.ts";
import { callObject, checkNamespace, type Namespace } from "./link.ts";

/**
 * A conversation in its Durable Object, for a webhook, a cron job or a staff tool.
 *
 * @example
 * await conversation(env.CONVERSATION, id).send("The parcel has arrived.", { caller: "courier", key: eventId });
 */
export function conversation(namespace: Namespace, id: string): ServerConversation {
  checkNamespace(namespace, "The first argument of conversation()");
  return serverConversation(id, (call) => callObject(namespace, id, { type: "direct", call }));
}
