import { agent, type Context, tool } from "isolane";
import { openaiChat, openaiResponses } from "isolane/openai";
import * as z from "zod";

interface Env {
  BASE_URL?: string;
  MODEL: string;
  API_KEY: string;
}

const clock = tool({
  description: "The time in a time zone",
  input: z.object({ timeZone: z.string().describe("Such as Europe/Oslo") }),
  execute: ({ timeZone }) => new Date().toLocaleString("en", { timeZone }),
});

// Made once and shared by every request. Each run gets its request's `env` as `app`.
const assistant = agent({
  // OpenAI's current models take tools on its Responses API. Other servers speak Chat Completions.
  model: ({ app: { MODEL, BASE_URL: baseURL, API_KEY: apiKey } }: Context<Env>) =>
    baseURL ? openaiChat(MODEL, { baseURL, apiKey }) : openaiResponses(MODEL, { apiKey }),
  instructions: "Be brief.",
  tools: { clock },
});

// Anyone who can reach this spends your tokens. Put your own check of the caller first.
export default {
  async fetch(request: Request, env: Env): Promise<Response> {
    const question = request.method === "POST" && (await request.text());
    if (!question) return new Response("POST a question as text.\n", { status: 400 });
    try {
      const { status, text } = await assistant.run(question, { app: env, signal: request.signal });
      return Response.json({ status, text });
    } catch (error) {
      // A provider's words are for your log, not for the caller.
      console.error(String(error));
      return Response.json({ status: "failed" }, { status: 502 });
    }
  },
};
