import type { ChatCompletionCreateParamsStreaming, ChatCompletionTool } from "openai/resources/chat/completions";
import type { ModelRequest, Settings } from "../core/index.ts";
import type { Effort } from "./models.ts";
import { effortOf, samplingOf, toolsAndOutput } from "./request.ts";
import { outputFormat } from "./strict.ts";
import { type Target, wrongAdapter } from "./target.ts";

type Body = Omit<ChatCompletionCreateParamsStreaming, "messages">;

/** OpenAI refuses tools with reasoning on this endpoint, and newer models reason unless they are told not to. */
function chatEffort(target: Target, request: ModelRequest): Effort | undefined {
  const { model, facts } = target;
  if (!facts.chatToolsNeedNoReasoning || request.tools.length === 0) return effortOf(target, request);
  const { reasoning = "none" } = request.settings;
  if (reasoning === "none" && (facts.efforts?.includes("none") ?? true)) return "none";
  throw wrongAdapter(model, "on Chat Completions, this model cannot use tools while it reasons.");
}

function toolChoiceOf({ quirks }: Target, choice: Settings["toolChoice"]): Body["tool_choice"] {
  if (typeof choice === "object") return { type: "function", function: { name: choice.name } };
  return quirks.mistral && choice === "required" ? ("any" as "required") : choice;
}

export function chatBody(target: Target, request: ModelRequest, providerTools: readonly object[]): Body {
  const { model, quirks, facts } = target;
  const { settings } = request;
  const { tools, toolChoice, output } = toolsAndOutput(target, request);
  const effort = chatEffort(target, request);
  const functions = tools.map(
    ({ name, description, inputSchema }): ChatCompletionTool => ({
      type: "function",
      function: { name, description, parameters: inputSchema },
    }),
  );
  const allTools = [...functions, ...(providerTools as ChatCompletionTool[])];
  return {
    model,
    stream: true,
    stream_options: quirks.mistral ? undefined : { include_usage: true },
    [facts.reasons || quirks.openai ? "max_completion_tokens" : "max_tokens"]: settings.maxOutputTokens,
    reasoning_effort: effort,
    ...(effort === "none" && quirks.noReasoning),
    ...samplingOf(target, settings, effort),
    stop: facts.reasons || facts.noStop || !settings.stop?.length ? undefined : [...settings.stop],
    ...(allTools.length > 0 && { tools: allTools, tool_choice: toolChoiceOf(target, toolChoice) }),
    ...(settings.cache && quirks.cache),
    response_format:
      output &&
      (quirks.jsonObject ? { type: "json_object" } : { type: "json_schema", json_schema: outputFormat(output) }),
  };
}
