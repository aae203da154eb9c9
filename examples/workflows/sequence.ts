// Agents in sequence, each given the last one's answer: deno run sequence.ts
import { agent, textOf } from "isolane";
import { memoryStore } from "isolane/session";
import { scriptedModel } from "isolane/testing";
import { job, workflow } from "isolane/workflow";
import * as z from "zod";

// It stands in for a real model, such as openaiResponses("gpt-5.6", { apiKey }).
const model = scriptedModel(({ instructions, messages }) => `${instructions}(${textOf(messages.at(-1))})`);
const outliner = agent({ model, instructions: "outline" });
const writer = agent({ model, instructions: "write" });
const translator = agent({ model, instructions: "translate" });

const article = workflow({
  input: z.string(),
  async run(topic, flow) {
    const outline = await flow.agent("outline", outliner, topic);
    const draft = await flow.agent("draft", writer, outline.text);
    return (await flow.agent("translation", translator, draft.text)).text;
  },
});

const { output } = await job(article, { store: memoryStore(), id: "article-1" }).run("tides");
console.log(output);
