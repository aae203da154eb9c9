// API_KEY=… deno run --allow-net --allow-env ask.ts "What time is it in Oslo?"
import { agent, tool } from "isolane";
import { openaiChat, openaiResponses } from "isolane/openai";
import * as z from "zod";

const clock = tool({
  description: "The time in a time zone",
  input: z.object({ timeZone: z.string().describe("Such as Europe/Oslo") }),
  execute: ({ timeZone }) => new Date().toLocaleString("en", { timeZone }),
});

const name = Deno.env.get("MODEL");
const baseURL = Deno.env.get("BASE_URL");
const apiKey = Deno.env.get("API_KEY");

const assistant = agent({
  // OpenAI's current models take tools on its Responses API. Other servers speak Chat Completions.
  model: baseURL ? openaiChat(name ?? "qwen3", { baseURL, apiKey }) : openaiResponses(name ?? "gpt-5.6", { apiKey }),
  instructions: "Be brief.",
  tools: { clock },
});

const run = assistant.stream(Deno.args.join(" ") || "What time is it in Oslo?");
for await (const event of run) {
  if (event.type === "text") await Deno.stdout.write(new TextEncoder().encode(event.text));
  if (event.type === "retry") console.log("\n[starting that reply again]");
}
const { status, usage } = await run.result;
console.log(`\n[${status}, ${usage.input + usage.output} tokens]`);
