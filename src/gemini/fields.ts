import type {
  Content,
  FunctionCallingConfigMode,
  GenerationConfig,
  ThinkingConfig,
  ThinkingLevel,
  Tool,
  ToolConfig,
} from "@google/genai";
import type { ModelRequest, Settings } from "../core/types/model.ts";
import { askForJson } from "../provider/schema.ts";
import { systemOf } from "../provider/turns.ts";
import { fitOutput } from "./schema.ts";

interface Fields {
  systemInstruction?: Content;
  tools?: Tool[];
  toolConfig?: ToolConfig;
  generationConfig: GenerationConfig;
}

const budgets = { none: 0, minimal: 512, low: 2048, medium: 8192, high: 24_576 };

/** The nearest that the model has to the effort asked for. */
function thinkingOf(model: string, version: number, effort: Settings["reasoning"]): ThinkingConfig | undefined {
  if (!effort || version < 2.5) return undefined;
  const pro = model.includes("pro");
  const includeThoughts = effort !== "none";
  if (version < 3) return { includeThoughts, thinkingBudget: budgets[effort] || (pro ? 128 : 0) };
  const least = pro || version >= 3.7 ? "low" : "minimal";
  const level = budgets[effort] < budgets.low ? least : pro && version === 3 && effort === "medium" ? "high" : effort;
  return { includeThoughts, thinkingLevel: level.toUpperCase() as ThinkingLevel };
}

export function geminiFields(
  model: string,
  version: number,
  vertex: boolean,
): (request: ModelRequest, providerTools: readonly object[]) => Fields {
  return (request, providerTools) => {
    const { settings, output } = request;
    const { toolChoice: choice, temperature, topP, maxOutputTokens } = settings;
    const functionDeclarations = request.tools.map(({ name, description, inputSchema }) => ({
      name,
      description,
      parametersJsonSchema: inputSchema,
    }));
    const own = functionDeclarations.length > 0;
    const tools = [...(own ? [{ functionDeclarations }] : []), ...providerTools];
    const forced = typeof choice === "object" || choice === "required";
    const prompted = version < 3 && tools.length > 0;
    // JSON mode is refused beside a forced call, whose reply is no answer anyway.
    const schema = output && !prompted && !forced ? fitOutput(output) : undefined;
    const text = systemOf(request, output && prompted && askForJson(output));
    // Without this, the Gemini API refuses its own tools beside functions. Vertex AI does not know the field.
    const mixed = (own && providerTools.length > 0 && version >= 3 && !vertex) || undefined;
    return {
      systemInstruction: text ? { parts: [{ text }] } : undefined,
      tools: tools.length > 0 ? tools : undefined,
      toolConfig:
        own && (choice || mixed)
          ? {
              functionCallingConfig: choice && {
                mode: (forced ? "ANY" : choice.toUpperCase()) as FunctionCallingConfigMode,
                allowedFunctionNames: typeof choice === "object" ? [choice.name] : undefined,
              },
              includeServerSideToolInvocations: mixed,
            }
          : undefined,
      generationConfig: {
        temperature,
        topP,
        maxOutputTokens,
        stopSequences: settings.stop as string[],
        thinkingConfig: thinkingOf(model, version, settings.reasoning),
        responseMimeType: schema && "application/json",
        responseJsonSchema: schema,
      },
    };
  };
}
