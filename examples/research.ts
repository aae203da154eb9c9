// Sub-agents side by side, under one budget: deno run research.ts [budget in dollars]
import { agent, logger, subagent, textOf, tool } from "isolane";
import { scriptedModel } from "isolane/testing";
import * as z from "zod";

// These two stand in for real models, such as openaiResponses("gpt-5.6", { apiKey, price }).
const price = { input: 2, output: 10 };
const usage = { input: 4000, output: 200 };
const leadModel = scriptedModel(
  [
    { usage, calls: ["Oslo", "Lima"].map((task) => ({ name: "research", input: { task } })) },
    { usage, text: "Lima is the warmer in January." },
  ],
  { price },
);
const researchModel = scriptedModel(
  ({ messages }) => {
    const last = textOf(messages.at(-1));
    if (messages.length === 1) return { usage, calls: [{ name: "search", input: { query: last } }] };
    return { usage, text: JSON.stringify({ finding: last }) };
  },
  { price },
);

const notes = ["Oslo has frost in January.", "Lima has summer in January."];
const search = tool({
  description: "Searches the notes",
  input: z.object({ query: z.string() }),
  execute: ({ query }) => notes.filter((note) => note.includes(query)).join("\n"),
});

const researcher = agent({
  model: researchModel,
  instructions: "Answer one question from the notes.",
  tools: { search },
  output: z.object({ finding: z.string() }),
  maxSteps: 5,
});

const lead = agent({
  model: leadModel,
  instructions: "Split the question up, have each part researched, and then answer.",
  tools: { research: subagent(researcher, { description: "Researches one question" }) },
});

// What the researchers spend counts too.
const budget = { cost: Number(Deno.args[0] ?? 0.1), ms: 60_000 };
const result = await lead.run("Is Oslo or Lima warmer in January?", { budget, onEvent: logger() });
console.log(result.status === "completed" ? `\n${result.text}` : `\nNo answer: ${result.limit ?? result.status}`);
