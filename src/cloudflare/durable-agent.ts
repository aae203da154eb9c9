import type { FileStore } from "../core/types/files.ts";
import { aFunction, assertValid, checkOptions } from "../core/util/check.ts";
import { checkRunner, type RunnerOptions, runnerRules } from "../server/conversation.ts";
import { ConversationObject, type ObjectOptions } from "./conversation-object.ts";
import type { Storage } from "./storage.ts";

/** The options of `durableAgent`. */
export type DurableAgentOptions<App = unknown, Env = unknown, Caller = unknown, Output = unknown> = RunnerOptions<
  App,
  Env,
  Caller,
  Output
> & {
  /** Keeps the bytes of files out of the log. A function is called once for each object. */
  readonly files?: FileStore | ((env: Env, storage: Storage) => FileStore);
};

interface ObjectHandlers {
  fetch(request: Request): Promise<Response>;
  alarm(): Promise<void>;
}

/** A Durable Object class. Export it from the Worker, and list it under `new_sqlite_classes`. */
export type DurableAgent<Env = unknown> = new (state: { readonly storage: Storage }, env: Env) => ObjectHandlers;

/** What `durableAgent` adds to a base class. */
interface AddedHandlers {
  fetch(request: Request): Promise<Response>;
}

/** The handlers that a base class or a subclass may have. */
interface PlatformHandlers {
  alarm?(info?: object): unknown;
  webSocketMessage?(socket: unknown, ...rest: unknown[]): unknown;
  webSocketClose?(socket: unknown, ...rest: unknown[]): unknown;
  webSocketError?(socket: unknown, ...rest: unknown[]): unknown;
}

type State = { readonly storage: Storage };

/**
 * Makes the class whose objects each keep one conversation, and run the agent on it. Given `DurableObject`, it makes
 * one that you can extend with methods, tables and an alarm of your own.
 *
 * @example
 * export class Conversation extends durableAgent({ agent }, DurableObject<Env>) {}
 */
export function durableAgent<App, Output, Env, Caller, BaseState extends State, BaseEnv, Base extends object>(
  given: DurableAgentOptions<App, Env, Caller, Output>,
  base: abstract new (state: BaseState, env: BaseEnv) => Base,
): new (
  state: BaseState,
  env: BaseEnv,
) => AddedHandlers & Base;
export function durableAgent<App, Output, Env = unknown, Caller = unknown>(
  given: DurableAgentOptions<App, Env, Caller, Output>,
): DurableAgent<Env>;
export function durableAgent(given: object, base?: unknown): unknown {
  checkOptions("the options of durableAgent()", given, runnerRules);
  const options = { ...given } as ObjectOptions;
  checkRunner(options);
  if (base === undefined) return standaloneClass(options);
  assertValid("The second argument of durableAgent()", base, ['DurableObject from "cloudflare:workers"', aFunction[1]]);
  return extendableClass(options, base as BaseClass);
}

function standaloneClass(options: ObjectOptions): DurableAgent {
  return class {
    readonly #object: ConversationObject;

    constructor(state: State, env: unknown) {
      this.#object = new ConversationObject(options, state, env);
      keepSocketEvents(this as PlatformHandlers, this.#object);
    }

    fetch(request: Request): Promise<Response> {
      return this.#object.fetch(request);
    }

    alarm(): Promise<void> {
      return this.#object.alarm();
    }
  };
}

type BaseClass = new (state: State, env: unknown) => PlatformHandlers;

function extendableClass(options: ObjectOptions, Base: BaseClass): unknown {
  return class extends Base {
    readonly #object: ConversationObject;

    constructor(state: State, env: unknown) {
      super(state, env);
      // The platform calls the instance's own `alarm`, so a subclass's is called only when its own time has come.
      const subclassAlarm = this.alarm.bind(this);
      this.#object = new ConversationObject(options, state, env, subclassAlarm);
      this.alarm = () => this.#object.alarm();
      keepSocketEvents(this, this.#object);
    }

    fetch(request: Request): Promise<Response> {
      return this.#object.fetch(request);
    }

    override async alarm(info?: object): Promise<void> {
      await super.alarm?.(info);
    }
  };
}

/** A subclass's WebSocket handlers get only its own sockets. What a page sends on one of ours is ignored. */
function keepSocketEvents(instance: PlatformHandlers, { sockets }: ConversationObject): void {
  for (const name of ["webSocketMessage", "webSocketClose", "webSocketError"] as const) {
    const own = instance[name]?.bind(instance);
    instance[name] = (socket, ...rest) => {
      if (!sockets.owns(socket)) return own?.(socket, ...rest);
      return name === "webSocketClose" ? sockets.onClose(socket) : undefined;
    };
  }
}
