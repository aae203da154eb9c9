import type { Rule } from "../../extension/index.ts";
import type { Agent } from "../index.ts";

/** An agent, or a function that gives it, for agents that refer to each other. */
export type AgentRef<App, Output = unknown> = Agent<App, Output> | (() => Agent<App, Output>);

export const anAgent: Rule = [
  "an agent, such as agent({ model })",
  (value) => typeof (value as Agent | undefined)?.run === "function",
];

/** An agent is read at once. A function is left until it is needed, since its agent may not exist yet. */
export function lazily<T>(ref: unknown, read: (agent: unknown) => T): () => T {
  if (typeof ref === "function") return () => read(ref());
  const value = read(ref);
  return () => value;
}
