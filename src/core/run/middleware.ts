import { toMessages } from "../messages/read.ts";
import { repair } from "../messages/repair.ts";
import type { Middleware } from "../types/agent.ts";
import type { Context } from "../types/context.ts";
import type { Message, MessageInput } from "../types/messages.ts";
import type { Run } from "./run.ts";

type Hook<Value, Result> = (value: Value, next: (value: Value) => Promise<Result>, ctx: Context) => Promise<Result>;

/** Wraps `inner` in each middleware's hook of one kind, the first outermost. */
export function chain<Value, Result>(
  list: readonly Middleware[],
  kind: keyof Middleware,
  ctx: Context,
  inner: (value: Value) => Promise<Result>,
): (value: Value) => Promise<Result> {
  return list.reduceRight((next, middleware) => {
    const hook = middleware[kind] as Hook<Value, Result> | undefined;
    return hook ? async (value: Value) => hook.call(middleware, value, next, ctx) : next;
  }, inner);
}

/** The conversation that a run middleware passed to `next`, with no answer lost and no answered call open again. */
export function adopt(run: Run, given: readonly MessageInput[]): Message[] {
  const messages = toMessages(given, "The argument of a run middleware's next()").map((message) => {
    const waits = message.role === "tool" && message.status === "pending";
    return (waits && run.answers.length === 0 && run.messages.find(({ id }) => id === message.id)) || message;
  });
  if (run.answers.length > 0)
    run.deferred.push(...messages.splice(messages.findLastIndex(({ role }) => role === "tool") + 1));
  return repair(messages);
}
