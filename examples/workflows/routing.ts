// One agent sorts a request, and plain code picks who answers it: deno run routing.ts
import { agent, textOf } from "isolane";
import { memoryStore } from "isolane/session";
import { scriptedModel } from "isolane/testing";
import { job, workflow } from "isolane/workflow";
import * as z from "zod";

// These stand in for real models, such as openaiResponses("gpt-5.6", { apiKey }).
const sorter = agent({
  model: scriptedModel(({ messages }) => `{"desk":"${/charged/.test(textOf(messages.at(-1))) ? "billing" : "tech"}"}`),
  instructions: "Say which desk should answer.",
  output: z.object({ desk: z.enum(["billing", "tech"]) }),
});
const desks = {
  billing: agent({ model: scriptedModel(["We will refund it."]) }),
  tech: agent({ model: scriptedModel(["Please update the app."]) }),
};

const support = workflow({
  input: z.string(),
  async run(question, flow) {
    const { desk } = (await flow.agent("sort", sorter, question)).output;
    return `${desk}: ${(await flow.agent(desk, desks[desk], question)).text}`;
  },
});

const store = memoryStore();
console.log((await job(support, { store, id: "ticket-1" }).run("I was charged twice")).output);
console.log((await job(support, { store, id: "ticket-2" }).run("The app crashes")).output);
