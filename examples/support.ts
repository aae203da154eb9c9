// A handoff, then an approval that outlives the run: deno run support.ts
import { agent, handoff, logger, tool } from "isolane";
import { scriptedModel } from "isolane/testing";
import * as z from "zod";

// Stands in for a real model, such as openaiResponses("gpt-5.6", { apiKey }).
const model = scriptedModel([
  { calls: [{ name: "toBilling" }] },
  { calls: [{ name: "refund", input: { order: "A-17", euros: 120 } }] },
  "I have refunded €120 for order A-17.",
  "It takes three working days.",
]);

const refund = tool({
  description: "Refunds an order",
  input: z.object({ order: z.string(), euros: z.number().positive() }),
  needsApproval: ({ euros }) => euros > 50,
  execute: ({ order, euros }) => `Refunded €${euros} for ${order}.`,
});

const billing = agent({ model, instructions: "You settle bills and refunds.", tools: { refund } });

const support = agent({
  model,
  instructions: "Find out what the customer needs, and pass them on.",
  tools: { toBilling: handoff(billing, { description: "For bills and refunds" }) },
});

const onEvent = logger();
const paused = await support.run("I was charged twice for order A-17.", { onEvent });

// The messages are all the state there is. Staff may answer days later, in another process.
const saved = JSON.stringify(paused.messages);
for (const { call } of paused.pending) console.log(`\nStaff approve ${call.name} ${JSON.stringify(call.input)}\n`);
const answers = paused.pending.map(({ call }) => ({ callId: call.id, approved: true }));
const refunded = await support.resume(answers, { history: JSON.parse(saved), onEvent });

// Runs still start from `support`. The history says that billing has the conversation.
await support.run("When will I have it?", { history: refunded.messages, onEvent });
