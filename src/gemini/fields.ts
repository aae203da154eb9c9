import type {
  Content,
  FunctionCallingConfig,
  FunctionCallingConfigMode,
  GenerationConfig,
  ThinkingConfig,
  ThinkingLevel,
  Tool,
  ToolConfig,
} from "@google/genai";
import type { ModelRequest, Settings } from "../core/index.ts";
import { askForJson, systemPrompt } from "../provider/index.ts";
import type { Continuation } from "./continuation.ts";
import type { ModelFacts } from "./models.ts";
import { fitOutput } from "./schema.ts";

interface Fields extends Continuation {
  systemInstruction?: Content;
  tools?: Tool[];
  toolConfig?: ToolConfig;
  generationConfig: GenerationConfig;
}

const budgets = { none: 0, minimal: 512, low: 2048, medium: 8192, high: 24_576 };

/** The nearest that the model has to the effort asked for. */
function thinkingOf(facts: ModelFacts, effort: Settings["reasoning"]): ThinkingConfig | undefined {
  if (!effort || facts.thinking === "none") return undefined;
  const includeThoughts = effort !== "none";
  if (facts.thinking === "budget")
    return { includeThoughts, thinkingBudget: Math.max(budgets[effort], facts.leastBudget ?? 0) };
  const least = facts.leastLevel ?? "minimal";
  const levels = {
    none: least,
    minimal: least,
    low: "low",
    medium: facts.lacksMediumLevel ? "high" : "medium",
    high: "high",
  };
  return { includeThoughts, thinkingLevel: levels[effort].toUpperCase() as ThinkingLevel };
}

function callingConfigOf(choice: NonNullable<Settings["toolChoice"]>): FunctionCallingConfig {
  const mode = choice === "auto" || choice === "none" ? choice.toUpperCase() : "ANY";
  const allowedFunctionNames = typeof choice === "object" ? [choice.name] : undefined;
  return { mode: mode as FunctionCallingConfigMode, allowedFunctionNames };
}

const hasJsonMode = ({ jsonMode }: ModelFacts, hasTools: boolean): boolean =>
  jsonMode === "always" || (jsonMode === "without-tools" && !hasTools);

/** The instructions, with the `output` schema in words where the model cannot be held to it. */
export function instructionsOf(request: ModelRequest, facts: ModelFacts, hasTools: boolean): string {
  return systemPrompt(request, request.output && !hasJsonMode(facts, hasTools) && askForJson(request.output));
}

export function geminiFields(
  facts: ModelFacts,
  vertex: boolean,
): (request: ModelRequest & Continuation, providerTools: readonly object[]) => Fields {
  return (request, providerTools) => {
    const { settings, output } = request;
    const { toolChoice: choice, temperature, topP, maxOutputTokens } = settings;
    const functionDeclarations = request.tools.map(({ name, description, inputSchema }) => ({
      name,
      description,
      parametersJsonSchema: inputSchema,
    }));
    const hasFunctions = functionDeclarations.length > 0;
    const tools = [...(hasFunctions ? [{ functionDeclarations }] : []), ...providerTools];
    const forced = typeof choice === "object" || choice === "required";
    // JSON mode is refused beside a forced call, whose reply is no answer anyway.
    const schema = output && hasJsonMode(facts, tools.length > 0) && !forced ? fitOutput(output) : undefined;
    const text = facts.systemInstruction && instructionsOf(request, facts, tools.length > 0);
    // Without this, the Gemini API refuses its own tools beside functions. Vertex AI does not know the field.
    const mixed = (providerTools.length > 0 && facts.gemini3Tools && !vertex) || undefined;
    return {
      systemInstruction: text ? { parts: [{ text }] } : undefined,
      tools: tools.length > 0 ? tools : undefined,
      toolConfig:
        hasFunctions && (choice || mixed)
          ? { functionCallingConfig: choice && callingConfigOf(choice), includeServerSideToolInvocations: mixed }
          : undefined,
      generationConfig: {
        temperature,
        topP,
        maxOutputTokens,
        stopSequences: settings.stop as string[],
        thinkingConfig: thinkingOf(facts, settings.reasoning),
        responseMimeType: schema && "application/json",
        responseJsonSchema: schema,
      },
      continuationToken: request.continuationToken,
    };
  };
}
