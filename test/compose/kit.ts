import { agent, textOf } from "isolane";
import { anthropic } from "isolane/anthropic";
import { gemini } from "isolane/gemini";
import { openaiChat, openaiResponses } from "isolane/openai";
import { fakeProvider, scriptedModel } from "isolane/testing";
import { resultsOf } from "../core/kit.ts";

export * from "../core/kit.ts";

export const about = { description: "Delegates" };

/** A turn that calls these sub-agents, under the ids c0, c1, … */
export const delegating = (...names) => ({
  calls: names.map((name, at) => ({ id: `c${at}`, name, input: { task: `task ${at}` } })),
});

/** An agent that holds no state: it opens with `turn`, and answers tool results by repeating them. */
export function echoing(turn, options = {}, usage?, price?) {
  const model = scriptedModel(
    (request) =>
      request.messages.at(-1)?.role === "tool"
        ? { text: resultsOf(request).map(textOf).join("+"), usage }
        : { ...turn, usage },
    { price },
  );
  return { model, bot: agent({ model, ...options }) };
}

const adapters = {
  chat: [openaiChat, "gpt-4.1"],
  responses: [openaiResponses, "gpt-5"],
  anthropic: [anthropic, "claude-sonnet-4-5"],
  gemini: [gemini, "gemini-3-pro-preview"],
} as const;
export const protocols = Object.keys(adapters);

export function onWire(protocol, script) {
  const fake = fakeProvider(script);
  const [adapter, name] = adapters[protocol];
  return { fake, model: adapter(name, { apiKey: "key", fetch: fake.fetch }) };
}
