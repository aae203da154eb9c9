import type { FileStore } from "../core/types/files.ts";
import type { Store } from "../core/types/store.ts";
import { aPositive, aString, checkOptions, isFunction, orFunction, type Rule } from "../core/util/check.ts";
import { aFileStore } from "../session/files/storage.ts";
import { aScheduler, type Scheduler } from "../session/scheduler/scheduler.ts";
import {
  type Conversation,
  checkRunner,
  type Runner,
  type RunnerOptions,
  resolveOption,
  runnerRules,
} from "./conversation.ts";
import { checkCors } from "./cors.ts";
import { performDirect, type ServerConversation, serverConversation } from "./direct.ts";
import { type GateOptions, gate, gateRules } from "./gate.ts";
import { perform } from "./perform.ts";
import { type RequestContext, type Resources, ServedStore } from "./served-store.ts";

export type HandlerOptions<App = unknown, Env = unknown, Caller = unknown, Output = unknown> = GateOptions<
  Env,
  Caller
> &
  RunnerOptions<App, Env, Caller, Output> & {
    /** A function is called once for each `env` object, since runs queue through the store that it gives. */
    readonly store: Store | ((env: Env) => Store);
    /** Keeps the bytes of files out of the log. A function is called once for each `env` object. */
    readonly files?: FileStore | ((env: Env) => FileStore);
    /** Wakes conversations for deadlines, scheduled input, and work whose server died. */
    readonly scheduler?: Scheduler | ((env: Env) => Scheduler);
    /** Tells handlers that share a scheduler apart. Keep it the same across deploys. Default "handler". */
    readonly name?: string;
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
  const rules = {
    ...gateRules,
    ...runnerRules,
    store: orFunction(aStore),
    scheduler: orFunction(aScheduler),
    name: aString,
    pollMs: aPositive,
  };
  checkOptions("the options of handler()", given, rules, ["store", "authorize"]);
  const options = { ...given };
  const runner = options as unknown as Runner;
  checkRunner(runner);
  if (options.cors !== undefined) checkCors(options.cors);

  const byStore = new WeakMap<Store, ServedStore>();
  const byEnv = new WeakMap<object, readonly [ServedStore, Resources]>();

  function resolve(env: Env): readonly [ServedStore, Resources] {
    const store = resolveOption("store", options.store, aStore, env) as Store;
    const files = resolveOption("files", options.files, aFileStore, env);
    const resources = { env, files, scheduler: resolveOption("scheduler", options.scheduler, aScheduler, env) };
    const served = byStore.get(store) ?? new ServedStore(runner, options.name ?? "handler", store, resources);
    byStore.set(store, served);
    return [served, resources];
  }

  function open(id: string, env: Env, ctx: RequestContext | undefined): Conversation {
    const key = Object(env) === env ? (env as object) : options;
    const [served, resources] = byEnv.get(key) ?? resolve(env);
    byEnv.set(key, [served, resources]);
    return served.open(id, { ...resources, env }, ctx);
  }

  // If nothing needs an `env`, wake-ups and changes are handled from now on, and not from the first request.
  if (![options.store, options.files, options.scheduler].some(isFunction)) resolve(undefined as Env);

  const handle: Handler<Env> = (request, env, ctx) =>
    gate(options, request, env as Env, async (id, command) => perform(open(id, env as Env, ctx), command));
  const conversation: ConversationHandler<Env>["conversation"] = (id, env, ctx) =>
    serverConversation(id, (call) => performDirect(open(id, env as Env, ctx), call));
  return Object.assign(handle, { conversation });
}
