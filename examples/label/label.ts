// Labels a file of any length in flat memory: deno run --allow-read label.ts tickets.jsonl > labels.jsonl
import { agent, batch, textOf } from "isolane";
import { scriptedModel } from "isolane/testing";
import * as z from "zod";

// Stands in for a real model, such as openaiResponses("gpt-5.4-mini", { apiKey }).
const model = scriptedModel(
  ({ messages }) => {
    const text = textOf(messages[0]);
    return JSON.stringify({ topic: /charge|invoice/.test(text) ? "billing" : /crash/.test(text) ? "bug" : "other" });
  },
  { keepRequests: false },
);

const Ticket = z.object({ id: z.number(), text: z.string() });
const labeller = agent({
  model,
  instructions: "Label the support ticket.",
  output: z.object({ topic: z.enum(["billing", "bug", "other"]) }),
});

async function* linesOf(path: string) {
  let rest = "";
  for await (const chunk of (await Deno.open(path)).readable.pipeThrough(new TextDecoderStream())) {
    const lines = (rest + chunk).split("\n");
    rest = lines.pop() ?? "";
    yield* lines.filter((line) => line.trim());
  }
  if (rest.trim()) yield rest;
}

const entries = batch(labeller, linesOf(Deno.args[0] ?? "tickets.jsonl"), {
  concurrency: 8,
  // Parsed here and not in the source, so that a bad line fails alone.
  input: (line) => Ticket.parse(JSON.parse(line)).text,
  onProgress: ({ done, failed }) => console.error(`${done} done, ${failed} failed`),
});

for await (const { index, item, result, error } of entries) {
  if (result?.status === "completed") {
    console.log(JSON.stringify({ ...JSON.parse(item), topic: result.output.topic }));
  } else {
    console.error(`Record ${index + 1}: ${error?.message ?? result?.status}`);
    Deno.exitCode = 1;
  }
}
