import { rawTool, streamText } from "xsai";
import * as z from "zod";

function optionsOf({ fetch, execute }) {
  const lookup = rawTool({
    name: "lookup",
    description: "Looks something up",
    parameters: z.toJSONSchema(z.object({ text: z.string() })),
    execute: (input, { abortSignal }) => execute(input, abortSignal),
  });
  const baseURL = "https://provider.test/v1/";
  return { baseURL, apiKey: "key", fetch, model: "model", tools: [lookup], maxSteps: 10_000 };
}

export function create(setup) {
  const options = optionsOf(setup);
  return async (prompt, onText) => {
    const { textStream } = streamText({ ...options, messages: [{ role: "user", content: prompt }] });
    for await (const piece of textStream) onText(piece);
  };
}

export function guarded(setup) {
  const options = optionsOf(setup);
  let messages = [];
  return async (prompt, abortSignal) => {
    messages.push({ role: "user", content: prompt });
    const result = streamText({ ...options, messages, abortSignal });
    const [history, steps] = await Promise.all([result.messages, result.steps]);
    messages = history;
    const { finishReason, text } = steps.at(-1);
    if (finishReason !== "stop") throw new Error(finishReason);
    return text;
  };
}
