import { optionsOf } from "../agent.ts";
import type { Options } from "../run/options.ts";
import type { Agent } from "../types/agent.ts";
import { isFunction } from "../util/check.ts";

/** An agent, or a function that gives it, for agents that refer to each other. */
export type AgentRef<App, Output = unknown> = Agent<App, Output> | (() => Agent<App, Output>);

/** An agent is checked at once. A function is left until it is needed, since its agent may not exist yet. */
export function resolver(ref: unknown, subject: string): () => Options {
  if (isFunction(ref)) return () => optionsOf(ref(), subject);
  const options = optionsOf(ref, subject);
  return () => options;
}
