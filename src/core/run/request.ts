import { configError } from "../error.ts";
import { callsOf } from "../messages/read.ts";
import { specsOf } from "../tools/tool.ts";
import type { ModelRequest, Settings } from "../types/model.ts";
import { outputSchema } from "./output.ts";
import type { Run } from "./run.ts";
import { resolvePrompt, type TurnOptions } from "./turn.ts";

export async function buildRequest(run: Run, options: TurnOptions): Promise<ModelRequest> {
  const { model, instructions } = await resolvePrompt(run, options);
  return Object.freeze({
    model,
    instructions: instructions?.toWellFormed(),
    messages: Object.freeze([...run.messages]),
    tools: specsOf(options.tools),
    settings: settingsFor(run, options),
    headers: options.headers,
    output: options.output && outputSchema(options.output),
    signal: run.signal,
    context: run.ctx,
  });
}

/** A forced tool choice is dropped once it has been met, or the model would call tools for ever. */
function settingsFor(run: Run, options: TurnOptions): Settings {
  const { toolChoice, ...rest } = options.settings;
  if (toolChoice !== "required" && typeof toolChoice !== "object") return options.settings;
  const names = Object.keys(options.tools);
  // The call that handed the conversation to this agent was to another's tool, and counts only if this one has none.
  const satisfies = (name: string): boolean =>
    toolChoice === "required" ? names.length === 0 || names.includes(name) : toolChoice.name === name;

  // Remembered, since a correction or a steer is new input too, and must not force another call.
  const choice = `${options.agentPath ?? ""}${JSON.stringify(toolChoice)}`;
  const sinceInput = run.messages.slice(run.messages.findLastIndex(({ role }) => role === "user") + 1);
  if (run.state.get(settingsFor) === choice || sinceInput.flatMap(callsOf).some(({ name }) => satisfies(name))) {
    run.state.set(settingsFor, choice);
    return Object.freeze(rest);
  }
  if (names.some(satisfies)) return options.settings;
  throw configError(
    `toolChoice ${JSON.stringify(toolChoice)} matches no tool. The tools are: ${names.join(", ") || "none"}.`,
  );
}
