import type { Context } from "../core/index.ts";
import { type Awaitable, type Dynamic, type Rule, scopeOf } from "../extension/index.ts";

export const toolNames: Rule = [
  "an array of tool names",
  (value) => Array.isArray(value) && value.every((name) => typeof name === "string"),
];

/**
 * Gives the reader of an argument that may be a function of the context. A value is checked at once. A function is
 * asked once in a run, and what it gives is checked then.
 */
export function perRun<T, App>(given: Dynamic<T, App>, check: (value: T) => void): (ctx: Context<App>) => Awaitable<T> {
  if (typeof given !== "function") {
    check(given);
    return () => given;
  }
  const ask = async (ctx: Context<App>): Promise<T> => {
    const value = await (given as (ctx: Context<App>) => Awaitable<T>)(ctx);
    check(value);
    return value;
  };
  return (ctx) => scopeOf(ctx).state(ask, () => ask(ctx));
}
