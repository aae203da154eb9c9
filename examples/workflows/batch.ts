// Labels 10,000 reviews, and after an outage asks again only for those that failed: deno run batch.ts
import { agent, textOf } from "isolane";
import { memoryStore } from "isolane/session";
import { scriptedModel } from "isolane/testing";
import { job, workflow } from "isolane/workflow";
import * as z from "zod";

// It stands in for a real model, and fails three requests.
export const asked: string[] = [];
const model = scriptedModel(
  ({ messages }, index) => {
    asked.push(textOf(messages[0]));
    if (index >= 5000 && index < 5003) return new Error("The provider is down.");
    return JSON.stringify({ mood: /Great/.test(textOf(messages[0])) ? "happy" : "unhappy" });
  },
  { keepRequests: false },
);
const labeller = agent({ model, output: z.object({ mood: z.enum(["happy", "unhappy"]) }) });

export const labelAll = workflow({
  input: z.array(z.object({ id: z.number(), text: z.string() })),
  run: (reviews, flow) =>
    flow.map("reviews", reviews, async ({ text }, item) => (await item.agent("label", labeller, text)).output.mood, {
      concurrency: 20,
      key: ({ id }) => id,
    }),
});

export const reviews = Array.from({ length: 10_000 }, (_, id) => ({ id, text: `${id % 4 ? "Great" : "Poor"} #${id}` }));

// On a store that lasts, such as SQLite's, the same call carries the job on after a crash.
const batch = job(labelAll, { store: memoryStore(), id: "reviews-2026" });
const { output = [] } = await batch.run(reviews).catch((error) => {
  console.log(error.message);
  return batch.retry();
});
console.log(
  `${output.filter((mood) => mood === "happy").length} of ${output.length} happy, in ${asked.length} requests`,
);
