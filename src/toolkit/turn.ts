import { AgentError, type Context, type Message, type Tools, type Turn } from "../core/index.ts";
import { type JsonObject, scopeOf } from "../extension/index.ts";

/** The turn with a middleware's tools, and with its section at the end of the instructions. */
export function extendTurn<App>(turn: Turn<App>, owner: string, tools: Tools<App>, section?: string): Turn<App> {
  const names = Object.keys(tools);
  const isAdded = (name: string): boolean => turn.tools[name]?.execute === tools[name]?.execute;
  // The same middleware may be listed by both the agent and the run.
  if (names.length > 0 && names.every(isAdded)) return turn;
  const taken = names.find((name) => turn.tools[name]);
  if (taken) {
    const remedy = `Rename that tool, or list ${owner} only once.`;
    throw new AgentError("config", `${owner} adds a tool "${taken}", and the agent already has one. ${remedy}`);
  }
  const instructions = [turn.instructions, section].filter(Boolean).join("\n\n") || undefined;
  return { ...turn, instructions, tools: { ...turn.tools, ...tools } };
}

/** A value as JSON between tags. No "<" is left in it, so nothing in the value can close the tag. */
export function dataBlock(tag: string, value: unknown): string {
  return `<${tag}>\n${JSON.stringify(value).replaceAll("<", "\\u003c")}\n</${tag}>`;
}

/** The `data` of a message that is a successful result of this tool. Compaction leaves it in the history. */
export function resultData(message: Message | undefined, toolName: string): JsonObject | undefined {
  if (message?.role !== "tool" || message.name !== toolName || message.status !== "ok") return undefined;
  return message.data as JsonObject | undefined;
}

/**
 * For each `planMode()` that limits the current turn, the tools that it allows. `toolSearch()` reads it, so that the
 * two together never leave the model with no way forward.
 */
export function planLimits(ctx: Context): Map<object, readonly string[]> {
  return scopeOf(ctx).state(planLimits, () => new Map());
}
