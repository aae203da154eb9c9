import type { MessageCreateParamsStreaming, Tool, ToolUnion } from "@anthropic-ai/sdk/resources/messages";
import type { Message } from "../core/types/messages.ts";
import type { ModelRequest, ToolSpec } from "../core/types/model.ts";
import { nativeOf } from "../provider/history.ts";
import { askForJson, unfit } from "../provider/schema.ts";
import { systemOf } from "../provider/turns.ts";
import { fitOutput } from "./schema.ts";

const budgets = { none: 0, minimal: 1024, low: 2048, medium: 8192, high: 16_384 };

function toTool({ name, description, inputSchema }: ToolSpec): Tool {
  for (const key of ["anyOf", "oneOf", "allOf"])
    if (inputSchema[key]) throw unfit("Anthropic", `tools.${name}.input/${key}`, "Put it under a key of an object");
  return { name, description, input_schema: inputSchema as Tool.InputSchema };
}

/** Thinking on a budget cannot begin in the middle of a turn, such as one that another provider opened. */
function mayThink(messages: readonly Message[], origin: string): boolean {
  const opening = messages[messages.findLastIndex(({ role }) => role === "user") + 1];
  return (
    messages.at(-1)?.role !== "tool" ||
    Boolean(opening?.content.some((part) => part.type === "reasoning" && nativeOf(part, origin)))
  );
}

export function anthropicFields(
  model: string,
  origin: string,
): (request: ModelRequest, providerTools: readonly object[]) => Omit<MessageCreateParamsStreaming, "messages"> {
  // 0 for a name that gives no generation, such as a compatible server's.
  const [, major = 0, minor = 0] = /claude-(?:[a-z]+-)?(\d)(?:[-.](\d)(?!\d))?/.exec(model) ?? [];
  const version = Number(`${major}.${minor}`);
  const neverForced = version > 5 && !model.includes("haiku");
  const alwaysThinks = neverForced || /fable|mythos/.test(model);

  return (request, providerTools) => {
    const { settings, output } = request;
    const { toolChoice: choice, reasoning, temperature } = settings;
    const { maxOutputTokens: limit = version < 3.7 ? 8192 : 32_000 } = settings;
    const tools = [...request.tools.map(toTool), ...(providerTools as ToolUnion[])];
    const name = typeof choice === "object" && choice.name;
    const forced = name || choice === "required";
    const adaptive = reasoning && (alwaysThinks || (version >= 4.6 && reasoning !== "none"));
    const budgeted = reasoning && !adaptive && !forced && limit > 1024 && mayThink(request.messages, origin);
    // Half the limit is kept for the answer.
    const budget = budgeted && Math.min(budgets[reasoning], Math.max(limit >> 1, 1024));
    const effort = adaptive ? (reasoning === "medium" || reasoning === "high" ? reasoning : "low") : undefined;
    const schema = output && (version >= 4.5 || !version) ? fitOutput(output) : undefined;
    const cache_control = settings.cache ? { type: "ephemeral" as const } : undefined;
    const text = systemOf(
      request,
      // A compatible server may pass over `output_config` in silence.
      output && version < 4.5 && askForJson(output),
      forced && neverForced && `Call ${name || "a tool"} before you answer.`,
    );
    return {
      model,
      stream: true,
      max_tokens: limit,
      // The mark on the system prompt lets other conversations share it; the other follows this one as it grows.
      system: text ? (cache_control ? [{ type: "text", text, cache_control }] : text) : undefined,
      cache_control,
      stop_sequences: settings.stop as string[],
      thinking: adaptive
        ? { type: "adaptive", display: "summarized" }
        : budget
          ? { type: "enabled", budget_tokens: budget }
          : reasoning && { type: "disabled" },
      output_config: (effort || schema) && { effort, format: schema && { type: "json_schema", schema } },
      // Even the models that take these refuse the two together.
      ...(version < 4.7 &&
        !adaptive &&
        !budget &&
        (temperature === undefined ? { top_p: settings.topP } : { temperature: Math.min(temperature, 1) })),
      ...(tools.length > 0 && {
        tools,
        tool_choice:
          !choice || (forced && neverForced)
            ? undefined
            : name
              ? { type: "tool", name }
              : { type: forced ? "any" : (choice as "auto" | "none") },
      }),
    };
  };
}
