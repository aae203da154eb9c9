// A manager picks each next speaker, until it is content or the turns run out: deno run group-chat.ts
import { agent } from "isolane";
import { memoryStore } from "isolane/session";
import { scriptedModel } from "isolane/testing";
import { job, workflow } from "isolane/workflow";
import * as z from "zod";

// These stand in for real models, such as openaiResponses("gpt-5.6", { apiKey }).
const manager = agent({
  model: scriptedModel(["designer", "engineer", "designer", "nobody"].map((next) => JSON.stringify({ next }))),
  instructions: "Pick who speaks next, or nobody once the question is settled.",
  output: z.object({ next: z.enum(["designer", "engineer", "nobody"]) }),
});
const speakers = {
  designer: agent({ model: scriptedModel(["Make it of glass.", "Steel, then."]) }),
  engineer: agent({ model: scriptedModel(["Glass would crack."]) }),
};

const meeting = workflow({
  input: z.object({ question: z.string(), maxTurns: z.number().default(6) }),
  async run({ question, maxTurns }, flow) {
    // A replay builds this again from the stored answers.
    const transcript = [question];
    for (let turn = 1; turn <= maxTurns; turn++) {
      const { next } = (await flow.agent(`pick-${turn}`, manager, transcript.join("\n"))).output;
      if (next === "nobody") break;
      const { text } = await flow.agent(`speak-${turn}`, speakers[next], transcript.join("\n"));
      transcript.push(`${next}: ${text}`);
    }
    return transcript.join("\n");
  },
});

const { output } = await job(meeting, { store: memoryStore(), id: "meeting-1" }).run({ question: "Which kettle?" });
console.log(output);
