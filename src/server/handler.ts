import type { FileStore } from "../core/types/files.ts";
import type { Store } from "../core/types/store.ts";
import { aString, checkOptions } from "../core/util/check.ts";
import { handleWakeUp } from "../session/attend.ts";
import type { Scheduler } from "../session/scheduler/scheduler.ts";
import { conversationTopic } from "./changes.ts";
import { checkRunner, openConversation, type Runner, type RunnerOptions, runnerRules } from "./conversation.ts";
import { checkCors } from "./cors.ts";
import { performDirect, type ServerConversation, serverConversation } from "./direct.ts";
import { type GateOptions, gate, gateRules } from "./gate.ts";
import { perform } from "./perform.ts";
import { type RequestContext, resourceRules, serve } from "./served-store.ts";

/** The options of `handler`. */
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

/** A function from a request to its response, to mount in any server that speaks `fetch`. */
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
  const rules = { ...gateRules, ...runnerRules, ...resourceRules(), name: aString };
  checkOptions("the options of handler()", given, rules, ["store", "authorize"]);
  const options = { ...given };
  const runner = options as unknown as Runner;
  checkRunner(runner);
  if (options.cors !== undefined) checkCors(options.cors);

  const open = serve(
    {
      name: options.name ?? "handler",
      topic: conversationTopic,
      onChange: runner.onChange,
      onError: runner.onError,
      open: (platform, id) => openConversation(runner, platform, id),
      onWakeUp: (conversation) => handleWakeUp(conversation),
    },
    options,
  );
  const handle: Handler<Env> = (request, env, ctx) =>
    gate(options, request, env as Env, async (id, command) => perform(open(id, env as Env, ctx), command));
  const conversation: ConversationHandler<Env>["conversation"] = (id, env, ctx) =>
    serverConversation(id, (call) => performDirect(open(id, env as Env, ctx), call));
  return Object.assign(handle, { conversation });
}
