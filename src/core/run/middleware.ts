import type { Middleware } from "../types/agent.ts";
import type { Context } from "../types/context.ts";

type Hook<Value, Result> = (value: Value, next: (value: Value) => Promise<Result>, ctx: Context) => Promise<Result>;

/** Wraps `inner` in each middleware's hook of one kind, the first outermost. */
export function chain<Value, Result>(
  list: readonly Middleware[],
  kind: "run" | "model" | "tool",
  ctx: Context,
  inner: (value: Value) => Promise<Result>,
): (value: Value) => Promise<Result> {
  return list.reduceRight((next, middleware) => {
    const hook = middleware[kind] as Hook<Value, Result> | undefined;
    return hook ? async (value: Value) => hook.call(middleware, value, next, ctx) : next;
  }, inner);
}
