import type { FileStore } from "../core/types/files.ts";
import type { Store } from "../core/types/store.ts";
import { aPositive, assertValid, checkOptions, isFunction, orFunction, type Rule } from "../core/util/check.ts";
import { memo } from "../core/util/memo.ts";
import {
  type Conversation,
  checkRunner,
  filesOf,
  type Runner,
  type RunnerOptions,
  runnerRules,
} from "./conversation.ts";
import { checkCors } from "./cors.ts";
import { performDirect, type ServerConversation, serverConversation } from "./direct.ts";
import { type GateOptions, gate, gateRules } from "./gate.ts";
import { perform } from "./perform.ts";
import { type RequestContext, ServedStore } from "./served-store.ts";

export type HandlerOptions<App = unknown, Env = unknown, Caller = unknown, Output = unknown> = GateOptions<
  Env,
  Caller
> &
  RunnerOptions<App, Env, Caller, Output> & {
    /** A function is called once for each `env` object, since runs queue through the store that it gives. */
    readonly store: Store | ((env: Env) => Store);
    /** Keeps the bytes of files out of the log. A function is called once for each `env` object. */
    readonly files?: FileStore | ((env: Env) => FileStore);
    /** How often the log is read for what other servers have written, on a store with no `watch`. Default 250. */
    readonly pollMs?: number;
  };

export type Handler<Env = unknown> = (
  request: Request,
  env?: Env,
  ctx?: { waitUntil(work: Promise<unknown>): void },
) => Promise<Response>;

/** What `handler()` gives. */
export type ConversationHandler<Env = unknown> = Handler<Env> & {
  /**
   * A conversation, for a webhook, a cron job or a staff tool.
   *
   * @example
   * const [waiting] = await handle.conversation(id).pending();
   * if (waiting) await handle.conversation(id).answer({ callId: waiting.call.id, approved: true });
   */
  readonly conversation: (id: string, env?: Env, ctx?: RequestContext) => ServerConversation;
};

const aStore: Rule = ["a store, such as memoryStore()", (value) => isFunction((value as Store | undefined)?.append)];

/**
 * Serves an agent's conversations over HTTP.
 *
 * @example
 * const handle = handler({ agent, store: memoryStore(), authorize: (request, { id }) => isOwner(request, id) });
 * Deno.serve((request) => handle(request));
 */
export function handler<App, Output, Env = unknown, Caller = unknown>(
  given: HandlerOptions<App, Env, Caller, Output>,
): ConversationHandler<Env> {
  const rules = { ...gateRules, ...runnerRules, store: orFunction(aStore), pollMs: aPositive };
  checkOptions("the options of handler()", given, rules, ["store", "authorize"]);
  const options = { ...given };
  const runner = options as unknown as Runner;
  checkRunner(runner);
  if (options.cors !== undefined) checkCors(options.cors);

  const servedOf = memo((store: Store) => new ServedStore(runner, store));
  const byEnv = new WeakMap<object, { served: ServedStore; files: FileStore | undefined }>();
  // At once, so that `onChange` also hears of what a session writes to this store before the first request.
  if (typeof options.store !== "function") servedOf(options.store);

  function storesFor(env: Env) {
    const store = typeof options.store === "function" ? options.store(env) : options.store;
    assertValid('What "store" returns', store, aStore);
    return { served: servedOf(store), files: filesOf(options.files, env) };
  }

  function open(id: string, env: Env, ctx: RequestContext | undefined): Conversation {
    const key = Object(env) === env ? (env as object) : options;
    const stores = byEnv.get(key) ?? storesFor(env);
    byEnv.set(key, stores);
    return stores.served.open(id, env, stores.files, ctx);
  }

  const handle: Handler<Env> = (request, env, ctx) =>
    gate(options, request, env as Env, async (id, command) => perform(open(id, env as Env, ctx), command));
  const conversation: ConversationHandler<Env>["conversation"] = (id, env, ctx) =>
    serverConversation(id, (call) => performDirect(open(id, env as Env, ctx), call));
  return Object.assign(handle, { conversation });
}
