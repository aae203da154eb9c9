import type { ToolCall } from "../core/types/messages.ts";
import type { SessionAnswer } from "../session/session.ts";
import { chatErrorOf } from "./errors.ts";
import type { State } from "./state.ts";
import type { ChatOptions, PageTool } from "./types.ts";

/** Runs each waiting call that the page has a tool for and has not `begun`, and holds the results. */
export async function runPageTools(
  state: State,
  { tools = {} }: ChatOptions,
  begun: Set<string>,
  signal: AbortSignal,
): Promise<void> {
  const running = state.pending.flatMap(({ type, call }) => {
    const tool = type === "result" && !begun.has(call.id) && tools[call.name];
    return tool && begun.add(call.id) ? run(tool, call, signal) : [];
  });
  if (!running[0]) return;
  state.set({ working: true });
  const answers = await new Promise<SessionAnswer[]>((resolve) => {
    signal.addEventListener("abort", () => resolve([]));
    void Promise.all(running).then(resolve);
  });
  // An answer that a person gave meanwhile stands.
  for (const answer of answers) {
    if (!state.answers.has(answer.callId)) state.answers.set(answer.callId, { answer, state: "held" });
  }
  state.set({ working: false });
}

async function run(tool: PageTool, { id: callId, input }: ToolCall, signal: AbortSignal): Promise<SessionAnswer> {
  try {
    return { callId, result: (await tool(input, { callId, signal })) ?? null };
  } catch (error) {
    // A refusal is the only answer that the model cannot take for a success.
    return { callId, approved: false, reason: `It failed: ${chatErrorOf(error).message}` };
  }
}
