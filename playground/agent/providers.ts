import type { Model, Price } from "isolane";
import { anthropic } from "isolane/anthropic";
import { gemini } from "isolane/gemini";
import { openaiChat, openaiResponses } from "isolane/openai";
import type { Provider } from "./catalog.ts";

export interface Account {
  readonly provider: Provider;
  readonly model: string;
  readonly apiKey?: string;
  readonly baseURL?: string;
  readonly price?: Price;
}

export function modelOf({ provider, model, apiKey, baseURL, price }: Account): Model {
  const options = { apiKey, baseURL: baseURL || undefined, price };
  if (provider === "anthropic") return anthropic(model, { ...options, browser: "document" in globalThis });
  if (provider === "gemini") return gemini(model, options);
  // OpenAI's own models need Responses to reason and call tools at once. Other servers mostly speak only Chat.
  const isOpenAi = !baseURL || baseURL.startsWith("https://api.openai.com/");
  return isOpenAi ? openaiResponses(model, options) : openaiChat(model, options);
}
