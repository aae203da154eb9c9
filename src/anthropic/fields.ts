import type { MessageCreateParamsStreaming, Tool, ToolChoice, ToolUnion } from "@anthropic-ai/sdk/resources/messages";
import type { Message, ModelRequest, Settings } from "../core/index.ts";
import type { ToolSpec } from "../extension/index.ts";
import { askForJson, nativeOf, systemPrompt } from "../provider/index.ts";
import { openContainer } from "./container.ts";
import { factsOf, type ModelFacts } from "./models.ts";
import { fitOutput } from "./schema.ts";

type Fields = Omit<MessageCreateParamsStreaming, "messages">;

const budgets = { none: 0, minimal: 1024, low: 2048, medium: 8192, high: 16_384 };
const efforts = { none: "low", minimal: "low", low: "low", medium: "medium", high: "high" } as const;

const forcesCall = ({ toolChoice }: Settings): boolean => typeof toolChoice === "object" || toolChoice === "required";

function toTool({ name, description, inputSchema }: ToolSpec): Tool {
  return { name, description, input_schema: inputSchema as Tool.InputSchema };
}

function toolChoiceOf(settings: Settings, facts: ModelFacts): ToolChoice | undefined {
  const { toolChoice: choice } = settings;
  if (!choice || (forcesCall(settings) && !facts.forcedTools)) return undefined;
  if (typeof choice === "object") return { type: "tool", name: choice.name };
  return { type: choice === "required" ? "any" : choice };
}

/** Thinking on a budget cannot begin in the middle of a turn, such as one that another provider opened. */
function mayBeginThinking(messages: readonly Message[], origin: string): boolean {
  if (messages.at(-1)?.role !== "tool") return true;
  const opening = messages[messages.findLastIndex(({ role }) => role === "user") + 1];
  return opening?.content.some((part) => part.type === "reasoning" && nativeOf(part, origin)) ?? false;
}

function thinkingOf(request: ModelRequest, facts: ModelFacts, limit: number, origin: string): Fields["thinking"] {
  const { reasoning } = request.settings;
  if (!reasoning || facts.thinking === "none") return undefined;
  if (reasoning === "none" && facts.thinking !== "always") return { type: "disabled" };
  if (facts.thinking !== "budget") return { type: "adaptive", display: "summarized" };
  if (forcesCall(request.settings) || limit <= budgets.minimal || !mayBeginThinking(request.messages, origin))
    return { type: "disabled" };
  // Half the limit is kept for the answer.
  return { type: "enabled", budget_tokens: Math.min(budgets[reasoning], Math.max(limit >> 1, budgets.minimal)) };
}

/** Even the models that take these refuse the two together. */
function samplingOf({ temperature, topP }: Settings): { temperature?: number; top_p?: number } {
  return temperature === undefined ? { top_p: topP } : { temperature: Math.min(temperature, 1) };
}

/** The system prompt, with what the model cannot be held to asked for in words. */
function systemOf(request: ModelRequest, facts: ModelFacts): string {
  const { output, settings } = request;
  const tool = typeof settings.toolChoice === "object" ? settings.toolChoice.name : "a tool";
  return systemPrompt(
    request,
    output && facts.output !== "schema" && askForJson(output),
    forcesCall(settings) && !facts.forcedTools && `Call ${tool} before you answer.`,
  );
}

export function anthropicFields(
  model: string,
  origin: string,
): (request: ModelRequest, providerTools: readonly object[]) => Fields {
  const facts = factsOf(model);
  return (request, providerTools) => {
    const { settings, output } = request;
    const limit = settings.maxOutputTokens ?? facts.outputTokens;
    const tools = [...request.tools.map(toTool), ...(providerTools as ToolUnion[])];
    const thinking = thinkingOf(request, facts, limit, origin);
    const thinks = thinking !== undefined && thinking.type !== "disabled";
    const effort = thinking?.type === "adaptive" ? efforts[settings.reasoning ?? "none"] : undefined;
    const schema = output && facts.output !== "prompt" ? fitOutput(output) : undefined;
    const cache_control = settings.cache ? { type: "ephemeral" as const } : undefined;
    const text = systemOf(request, facts);
    return {
      model,
      stream: true,
      max_tokens: limit,
      // The mark on the system prompt lets other conversations share it; the other follows this one as it grows.
      system: text ? (cache_control ? [{ type: "text", text, cache_control }] : text) : undefined,
      cache_control,
      container: openContainer(request.messages, origin),
      stop_sequences: settings.stop as string[],
      thinking,
      output_config: (effort || schema) && { effort, format: schema && { type: "json_schema", schema } },
      ...(facts.sampling && !thinks && samplingOf(settings)),
      ...(tools.length > 0 && { tools, tool_choice: toolChoiceOf(settings, facts) }),
    };
  };
}
