import { assertValid, isFunction } from "../core/util/check.ts";
import type { Command, Send } from "../server/command.ts";

/** The part of a Durable Object binding that isolane uses. */
export interface Namespace {
  idFromName(name: string): unknown;
  get(id: never): { fetch(url: string, init: { method: string; body: string }): Promise<unknown> };
}

/** What a Worker asks of an object. No route leads to the last two. */
export type ObjectCommand =
  Command | Readonly<{ type: "schedule"; name: string; at: number; send: Send } | { type: "unschedule"; name: string }>;

export interface Envelope {
  readonly id: string;
  readonly order: ObjectCommand;
}

/** A host that cannot be routed to a Worker, so an object can tell a command from a page's request passed on to it. */
export const COMMAND_URL = "https://isolane.invalid/order";

export function checkNamespace(namespace: unknown, subject: string): void {
  assertValid(subject, namespace, [
    "a Durable Object binding, such as env.CONVERSATION",
    (value) => isFunction((value as Namespace | undefined)?.idFromName),
  ]);
}

/** A new request, with nothing of the page's own in it. */
export function sendCommand(namespace: Namespace, id: string, order: ObjectCommand): Promise<Response> {
  const stub = namespace.get(namespace.idFromName(id) as never);
  const envelope: Envelope = { id, order };
  return stub.fetch(COMMAND_URL, { method: "POST", body: JSON.stringify(envelope) }) as Promise<Response>;
}
