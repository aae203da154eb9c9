import { checkOptions } from "../core/util/check.ts";
import { checkRunner, type Runner, type RunnerOptions, runnerRules } from "../server/conversation.ts";
import { ConversationObject } from "./conversation-object.ts";
import type { Storage } from "./storage.ts";

export type DurableAgentOptions<App = unknown, Env = unknown, Caller = unknown, Output = unknown> = RunnerOptions<
  App,
  Env,
  Caller,
  Output
>;

interface Keeper {
  fetch(request: Request): Promise<Response>;
  alarm(): Promise<void>;
}

/** A Durable Object class. Export it from the Worker, and list it under `new_sqlite_classes`. */
export type DurableAgent<Env = unknown> = new (state: { readonly storage: Storage }, env: Env) => Keeper;

/** Makes the class whose objects each keep one conversation, and run the agent on it. */
export function durableAgent<App, Output, Env = unknown, Caller = unknown>(
  given: DurableAgentOptions<App, Env, Caller, Output>,
): DurableAgent<Env> {
  checkOptions("the options of durableAgent()", given, runnerRules);
  const options = { ...given } as unknown as Runner;
  checkRunner(options);

  return class {
    readonly #object: ConversationObject;

    constructor(state: { readonly storage: Storage }, env: Env) {
      this.#object = new ConversationObject(options, state.storage, env);
    }

    fetch(request: Request): Promise<Response> {
      return this.#object.fetch(request);
    }

    alarm(): Promise<void> {
      return this.#object.alarm();
    }
  };
}
