import { AgentError, failureOf, toAgentError } from "../core/error.ts";
import type { Failure } from "../core/types/events.ts";
import { assertValid, isFunction } from "../core/util/check.ts";
import type { Command, Send } from "../server/command.ts";
import { asCallersError, type DirectCall } from "../server/direct.ts";
import { json } from "../server/replies.ts";

/** The part of a Durable Object binding that isolane uses. */
export interface Namespace {
  idFromName(name: string): unknown;
  get(id: never): { fetch(url: string, init: { method: string; body: string }): Promise<unknown> };
}

/** What the server's own code asks of an object. No route leads to these. */
export type ServerCommand = Readonly<
  | { type: "schedule"; name: string; at: number; send: Send }
  | { type: "unschedule"; name: string }
  | { type: "direct"; call: DirectCall }
>;

export interface Envelope {
  readonly id: string;
  /** The name is part of the format, which a Worker and an object of different releases share during a deploy. */
  readonly order: Command | ServerCommand;
}

/** A host that cannot be routed to a Worker, so an object can tell a command from a page's request passed on to it. */
export const COMMAND_URL = "https://isolane.invalid/order";
export const SOCKET_URL = "https://isolane.invalid/socket";

export function checkNamespace(namespace: unknown, subject: string): void {
  assertValid(subject, namespace, [
    "a Durable Object binding, such as env.CONVERSATION",
    (value) => isFunction((value as Namespace | undefined)?.idFromName),
  ]);
}

/** A new request, with nothing of the page's own in it. */
export function fetchObject(namespace: Namespace, id: string, url: string, init: RequestInit): Promise<Response> {
  return namespace.get(namespace.idFromName(id) as never).fetch(url, init as never) as Promise<Response>;
}

export function sendCommand(namespace: Namespace, id: string, order: Envelope["order"]): Promise<Response> {
  const envelope: Envelope = { id, order };
  return fetchObject(namespace, id, COMMAND_URL, { method: "POST", body: JSON.stringify(envelope) });
}

export function openSocket(namespace: Namespace, id: string): Promise<Response> {
  return fetchObject(namespace, id, SOCKET_URL, { headers: { upgrade: "websocket" } });
}

/** Gives the command's value, or throws the object's own error. */
export async function callObject(namespace: Namespace, id: string, command: ServerCommand): Promise<unknown> {
  return valueIn(await sendCommand(namespace, id, command));
}

/** An object's reply to the server's own code, which gets errors in their own words. `valueIn` reads it. */
export function replyWith(work: Promise<unknown>): Promise<Response> {
  return work.then(
    (value) => json(value ?? null),
    (error) => json({ error: failureOf(toAgentError(asCallersError(error), "store", "The Durable Object")) }, 500),
  );
}

export async function valueIn(response: Response): Promise<unknown> {
  const reply = await response.json();
  if (response.ok) return reply ?? undefined;
  const { error } = reply as { error: Failure };
  throw new AgentError(error.code, error.message, { public: error.public });
}
