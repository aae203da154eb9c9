// A draft is rewritten until a judge passes it, or the rounds run out: deno run refine.ts
import { agent, textOf } from "isolane";
import { memoryStore } from "isolane/session";
import { scriptedModel } from "isolane/testing";
import { job, workflow } from "isolane/workflow";
import * as z from "zod";

// These stand in for real models, such as openaiResponses("gpt-5.6", { apiKey }).
const writer = agent({
  model: scriptedModel(({ messages }) => (/shorter/.test(textOf(messages[0])) ? "Tea, now." : "A tea for any hour.")),
});
const judge = agent({
  model: scriptedModel(({ messages }) => `{"pass":${textOf(messages[0]).length < 12},"feedback":"Make it shorter."}`),
  output: z.object({ pass: z.boolean(), feedback: z.string() }),
});

const slogan = workflow({
  input: z.object({ brief: z.string(), maxRounds: z.number().min(1).default(5) }),
  async run({ brief, maxRounds }, flow) {
    let prompt = brief;
    for (let round = 1; ; round++) {
      const { text } = await flow.agent(`draft-${round}`, writer, prompt);
      const { pass, feedback } = (await flow.agent(`verdict-${round}`, judge, text)).output;
      if (pass || round >= maxRounds) return `${pass ? "Passed" : "Gave up"} in round ${round}: ${text}`;
      prompt = `${brief}\nYour last draft: ${text}\nFeedback: ${feedback}`;
    }
  },
});

const store = memoryStore();
console.log((await job(slogan, { store, id: "slogan-1" }).run({ brief: "Sell tea" })).output);
console.log((await job(slogan, { store, id: "slogan-2" }).run({ brief: "Sell tea", maxRounds: 1 })).output);
