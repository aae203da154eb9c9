import type { Store } from "../core/types/store.ts";
import { aPositive, assertValid, checkOptions, isFunction, orFunction, type Rule } from "../core/util/check.ts";
import { checkRunner, openConversation, type Runner, type RunnerOptions, runnerRules } from "./conversation.ts";
import { checkCors } from "./cors.ts";
import { type GateOptions, gate, gateRules } from "./gate.ts";
import { perform } from "./perform.ts";

export type HandlerOptions<App = unknown, Env = unknown, Caller = unknown, Output = unknown> = GateOptions<
  Env,
  Caller
> &
  RunnerOptions<App, Env, Caller, Output> & {
    /** A function is called once for each `env` object, since runs queue through the store that it gives. */
    readonly store: Store | ((env: Env) => Store);
    /** How often the log is read for what other servers have written, on a store with no `watch`. Default 250. */
    readonly pollMs?: number;
  };

export type Handler<Env = unknown> = (
  request: Request,
  env?: Env,
  ctx?: { waitUntil(work: Promise<unknown>): void },
) => Promise<Response>;

const aStore: Rule = ["a store, such as memoryStore()", (value) => isFunction((value as Store | undefined)?.append)];

/** Serves an agent's conversations over HTTP. */
export function handler<App, Output, Env = unknown, Caller = unknown>(
  given: HandlerOptions<App, Env, Caller, Output>,
): Handler<Env> {
  const rules = { ...gateRules, ...runnerRules, store: orFunction(aStore), pollMs: aPositive };
  checkOptions("the options of handler()", given, rules, ["store", "authorize"]);
  const options = { ...given };
  const runner = options as unknown as Runner;
  checkRunner(runner);
  if (options.cors !== undefined) checkCors(options.cors);

  const stores = new WeakMap<object, Store>();
  function storeOf(env: Env): Store {
    if (typeof options.store !== "function") return options.store;
    const key = Object(env) === env ? (env as object) : options;
    const store = stores.get(key) ?? options.store(env);
    assertValid('What "store" returns', store, aStore);
    stores.set(key, store);
    return store;
  }

  return (request, env, ctx) =>
    gate(options, request, env as Env, async (id, command) => {
      const keepAlive = (work: Promise<unknown>): void => ctx?.waitUntil?.(work);
      return perform(openConversation(runner, storeOf(env as Env), id, env, keepAlive), command);
    });
}
