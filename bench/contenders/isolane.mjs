import { agent, tool } from "isolane";
import { openaiChat } from "isolane/openai";
import * as z from "zod";

function agentOf({ fetch, execute, timeoutMs }, adapter = openaiChat) {
  const lookup = tool({
    description: "Looks something up",
    input: z.object({ text: z.string() }),
    timeoutMs,
    execute: (input, { signal }) => execute(input, signal),
  });
  const model = adapter("model", { baseURL: "https://provider.test/v1", apiKey: "key", fetch });
  return agent({ model, tools: { lookup }, maxSteps: 10_000 });
}

export function create(setup, adapter) {
  const assistant = agentOf(setup, adapter);
  return async (prompt, onText) => {
    for await (const event of assistant.stream(prompt)) if (event.type === "text") onText(event.text);
  };
}

export function guarded(setup) {
  const assistant = agentOf(setup);
  let history = [];
  return async (prompt, signal) => {
    const result = await assistant.run(prompt, { history, signal });
    history = result.messages;
    if (result.status !== "completed") throw new Error(result.status);
    return result.text;
  };
}
