// What the chat templates of open models refuse. As on a real server, the template goes by the model's name.
import type { Wire } from "./protocol.ts";
import { refuse } from "./rules.ts";

function checkAlternation(turns: Wire[]): void {
  if (turns.some(({ role }, at) => (role === "user") !== (at % 2 === 0)))
    refuse("Conversation roles must alternate user/assistant/user/assistant/...");
}

export function checkTemplate({ model, messages }: Wire): void {
  const turns: Wire[] = messages[0].role === "system" ? messages.slice(1) : messages;
  const hasLateSystem = turns.some(({ role }) => role === "system");
  const calls: Wire[][] = turns.map(({ tool_calls }) => tool_calls ?? []);
  if (/gemma-?2/i.test(model) && turns !== messages) refuse("System role not supported");
  if (/gemma-?[23]/i.test(model)) checkAlternation(turns);
  if (/^mi(ni)?stral-/i.test(model)) {
    if (hasLateSystem) refuse("Only user, assistant and tool roles are supported, got system.");
    checkAlternation(turns.filter(({ role, tool_calls }) => role !== "tool" && !tool_calls));
    if (calls.flat().some(({ id }) => id.length !== 9))
      refuse("Tool call IDs should be alphanumeric strings with length 9!");
  }
  if (/^llama-?3/i.test(model) && calls.some(({ length }) => length > 1))
    refuse("This model only supports single tool-calls at once!");
  if (/qwen3\.[5-9]/i.test(model)) {
    if (hasLateSystem) refuse("System message must be at the beginning.");
    if (!turns.some(({ role }) => role === "user")) refuse("No user query found in messages.");
  }
}
