import type { Part as WirePart } from "@google/genai";
import type { FilePart, Message, ModelRequest, Part, ToolMessage } from "../core/index.ts";
import {
  argumentsOf,
  base64Of,
  legalName,
  nativeOf,
  type RoleBlocks,
  resultText,
  turnWriter,
} from "../provider/index.ts";
import { instructionsOf } from "./fields.ts";
import type { ModelFacts } from "./models.ts";

/** A part's `native.data`: what Gemini sent with it, and wants back. */
export type PartData = { thoughtSignature?: string; id?: string };

const USER = '{"role":"user","parts":[';
/** Google's documented stand-in for the signature of a call that was made elsewhere. */
const PLACEHOLDER_SIGNATURE = "skip_thought_signature_validator";

const dataOf = (part: Part, origin: string): PartData => nativeOf<PartData>(part, origin) ?? {};

/** Only an id that Gemini gave goes back, and only if the run did not have to replace it. */
const echoedId = (part: Part, origin: string): string | undefined =>
  part.type === "tool-call" && dataOf(part, origin).id === part.id ? part.id : undefined;

function toFile(file: FilePart): WirePart {
  const { url: fileUri, mediaType: mimeType } = file;
  const data = base64Of(file);
  return data ? { inlineData: { mimeType, data } } : { fileData: { mimeType, fileUri } };
}

function toPart(part: Part, origin: string, needsPlaceholder: boolean): WirePart | undefined {
  const { thoughtSignature } = dataOf(part, origin);
  switch (part.type) {
    case "text":
      return part.text || thoughtSignature ? { text: part.text, thoughtSignature } : undefined;
    case "reasoning":
      return thoughtSignature ? { text: part.text, thought: true, thoughtSignature } : undefined;
    case "file":
      return { ...toFile(part), thoughtSignature };
    case "tool-call":
      return {
        functionCall: { id: echoedId(part, origin), name: legalName(part.name), args: argumentsOf(part) },
        thoughtSignature: needsPlaceholder ? PLACEHOLDER_SIGNATURE : thoughtSignature,
      };
    case "provider":
      return nativeOf<WirePart>(part, origin);
    default:
      return undefined;
  }
}

/** A result, and the files that cannot go inside it. */
function toResult(result: ToolMessage, id: string | undefined, facts: ModelFacts): [WirePart, WirePart[]] {
  const files = result.content.filter((part) => part.type === "file").map(toFile);
  const inside = files.filter(
    ({ inlineData }) => facts.gemini3Tools && /png|jpeg|webp|pdf/.test(inlineData?.mimeType ?? ""),
  );
  const text = resultText(result);
  const functionResponse: WirePart["functionResponse"] = {
    id,
    name: legalName(result.name),
    response: result.status === "ok" ? { output: text } : { error: text },
    parts: inside.length > 0 ? inside : undefined,
  };
  return [{ functionResponse }, files.filter((file) => !inside.includes(file))];
}

export function geminiHistory(origin: string, facts: ModelFacts): (request: ModelRequest) => string {
  function translate({ role, content }: Message, results: readonly ToolMessage[]): RoleBlocks[] {
    const signed = content.some((part) => part.type === "tool-call" && dataOf(part, origin).thoughtSignature);
    const parts = content.map((part) => toPart(part, origin, facts.gemini3Tools && !signed));
    const echoed = new Set(content.map((part) => echoedId(part, origin)));
    const answers = results.map((each) => toResult(each, echoed.has(each.callId) ? each.callId : undefined, facts));
    return [
      [role === "assistant" ? role : "user", parts.filter((part) => part !== undefined)],
      ["tool", answers.map(([result]) => result)],
      // Nothing may come between a turn's results, so their files follow the last.
      ["user", answers.flatMap(([, files]) => files)],
    ];
  }
  const write = turnWriter({
    heads: { user: USER, tool: USER, assistant: '{"role":"model","parts":[' },
    filler: { text: "Continue." },
    translate,
  });
  return (request) => {
    const { json } = write(request);
    const text = !facts.systemInstruction && instructionsOf(request, facts, request.tools.length > 0);
    // The first turn is always the user's.
    return text ? `${USER}${JSON.stringify({ text: `${text}\n\n` })},${json.slice(USER.length)}` : json;
  };
}
