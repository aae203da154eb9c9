// Apart from isolane.mjs, so that the bundle and the import which are measured hold one adapter.
import { anthropic } from "isolane/anthropic";
import { gemini } from "isolane/gemini";
import { openaiResponses } from "isolane/openai";

export { create } from "./isolane.mjs";
export const others = { responses: openaiResponses, anthropic, gemini };
