import OpenAI from "openai";
import { zodFunction } from "openai/helpers/zod";
import * as z from "zod";

function starterOf({ fetch, execute }) {
  const client = new OpenAI({ baseURL: "https://provider.test/v1", apiKey: "key", fetch });
  const lookup = zodFunction({
    name: "lookup",
    description: "Looks something up",
    parameters: z.object({ text: z.string() }),
    function: (input, runner) => execute(input, runner.controller.signal),
  });
  return (messages, signal) =>
    client.chat.completions.runTools(
      { model: "model", stream: true, tools: [lookup], messages },
      { maxChatCompletions: 10_000, signal },
    );
}

export function create(setup) {
  const start = starterOf(setup);
  return (prompt, onText) =>
    start([{ role: "user", content: prompt }])
      .on("content", onText)
      .done();
}

export function guarded(setup) {
  const start = starterOf(setup);
  let runner;
  return (prompt, signal) => {
    runner = start([...(runner?.messages ?? []), { role: "user", content: prompt }], signal);
    return runner.finalContent();
  };
}
