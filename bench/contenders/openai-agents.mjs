import { Agent, OpenAIChatCompletionsModel, Runner, retryPolicies, setTracingDisabled, tool } from "@openai/agents";
import OpenAI from "openai";
import * as z from "zod";

setTracingDisabled(true);

function agentOf({ fetch, execute, timeoutMs }) {
  const client = new OpenAI({ baseURL: "https://provider.test/v1", apiKey: "key", fetch });
  const lookup = tool({
    name: "lookup",
    description: "Looks something up",
    parameters: z.object({ text: z.string() }),
    timeoutMs,
    execute: (input, _context, details) => execute(input, details?.signal),
  });
  return new Agent({ name: "assistant", model: new OpenAIChatCompletionsModel(client, "model"), tools: [lookup] });
}

export function create(setup) {
  const agent = agentOf(setup);
  const runner = new Runner({ tracingDisabled: true });
  return async (prompt, onText) => {
    const result = await runner.run(agent, prompt, { stream: true, maxTurns: 10_000 });
    for await (const { type, data } of result)
      if (type === "raw_model_stream_event" && data.type === "output_text_delta") onText(data.delta);
    await result.completed;
  };
}

export function guarded(setup) {
  const agent = agentOf(setup);
  const runner = new Runner({
    tracingDisabled: true,
    toolNotFoundBehavior: "return_error_to_model",
    modelSettings: { retry: { maxRetries: 2, policy: retryPolicies.networkError() } },
  });
  let result;
  return async (prompt, signal) => {
    const input = [...(result?.history ?? []), { role: "user", content: prompt }];
    result = await runner.run(agent, input, { stream: true, signal });
    for await (const _ of result);
    await result.completed;
    if (result.cancelled) throw new Error("cancelled");
    return result.finalOutput;
  };
}
