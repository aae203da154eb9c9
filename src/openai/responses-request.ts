import type { FunctionTool, ResponseCreateParamsStreaming, Tool } from "openai/resources/responses/responses";
import type { ModelRequest } from "../core/index.ts";
import { effortOf, samplingOf, toolsAndOutput } from "./request.ts";
import { responsesPrompt } from "./responses-history.ts";
import { outputFormat } from "./strict.ts";
import type { Target } from "./target.ts";

export function responsesBody(
  target: Target,
  request: ModelRequest,
  providerTools: readonly object[],
): Omit<ResponseCreateParamsStreaming, "input"> {
  const { settings } = request;
  const { tools, toolChoice, output } = toolsAndOutput(target, request);
  const effort = effortOf(target, request);
  // A program that the model writes may call only the tools that allow it.
  const hasPrograms = providerTools.some((tool) => (tool as { type?: string }).type === "programmatic_tool_calling");
  const functions = tools.map(
    ({ name, description, inputSchema }): FunctionTool => ({
      type: "function",
      name,
      description,
      parameters: inputSchema,
      strict: false,
      ...(hasPrograms && { allowed_callers: ["direct", "programmatic"] }),
    }),
  );
  const allTools = [...functions, ...(providerTools as Tool[])];
  const format = output && outputFormat(output);
  return {
    model: target.model,
    stream: true,
    store: false,
    include: ["reasoning.encrypted_content"],
    instructions: responsesPrompt(target, request).system || undefined,
    max_output_tokens: settings.maxOutputTokens,
    reasoning: effort && { effort, summary: effort === "none" ? undefined : "auto" },
    ...samplingOf(target, settings, effort),
    ...(allTools.length > 0 && {
      tools: allTools,
      tool_choice: typeof toolChoice === "object" ? { type: "function", name: toolChoice.name } : toolChoice,
    }),
    text: format && { format: { type: "json_schema", ...format } },
    ...(format && target.quirks.llamacpp && { response_format: { type: "json_schema", json_schema: format } }),
  };
}
