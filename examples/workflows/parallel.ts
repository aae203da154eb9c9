// Agents side by side, and one that joins their answers: deno run parallel.ts
import { agent, textOf } from "isolane";
import { memoryStore } from "isolane/session";
import { scriptedModel } from "isolane/testing";
import { job, workflow } from "isolane/workflow";
import * as z from "zod";

// These stand in for real models, such as openaiResponses("gpt-5.6", { apiKey }).
const lawyer = agent({ model: scriptedModel(["Drop the word cures."], { delayMs: 5 }) });
const editor = agent({ model: scriptedModel(["Use fewer capitals."]) });
const chair = agent({ model: scriptedModel(({ messages }) => `To do:\n${textOf(messages.at(-1))}`) });

const review = workflow({
  input: z.string(),
  async run(text, flow) {
    const [legal, style] = await Promise.all([flow.agent("legal", lawyer, text), flow.agent("style", editor, text)]);
    return (await flow.agent("summary", chair, `Legal: ${legal.text}\nStyle: ${style.text}`)).text;
  },
});

const { output } = await job(review, { store: memoryStore(), id: "review-1" }).run("OUR TEA CURES COLDS");
console.log(output);
