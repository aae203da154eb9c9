import { createOpenAI } from "@ai-sdk/openai";
import { convertToModelMessages, isStepCount, readUIMessageStream, streamText, tool, toUIMessageStream } from "ai";
import * as z from "zod";

function optionsOf({ fetch, execute }) {
  const lookup = tool({
    description: "Looks something up",
    inputSchema: z.object({ text: z.string() }),
    execute: (input, { abortSignal }) => execute(input, abortSignal),
  });
  const model = createOpenAI({ baseURL: "https://provider.test/v1", apiKey: "key", fetch }).chat("model");
  return { model, tools: { lookup }, stopWhen: isStepCount(10_000) };
}

export function create(setup) {
  const options = optionsOf(setup);
  return async (prompt, onText) => {
    for await (const piece of streamText({ ...options, prompt }).textStream) onText(piece);
  };
}

/** Keeps UI messages, which hold the finished calls of a step that was stopped. */
export function guarded(setup) {
  const options = { ...optionsOf(setup), timeout: { toolMs: setup.timeoutMs }, streamRetries: 2, onError() {} };
  const history = [];
  return async (prompt, abortSignal) => {
    const replyAt = history.push({ role: "user", parts: [{ type: "text", text: prompt }] });
    const messages = await convertToModelMessages(history, { ignoreIncompleteToolCalls: true });
    const result = streamText({ ...options, messages, abortSignal });
    for await (const message of readUIMessageStream({ stream: toUIMessageStream({ stream: result.stream }) }))
      history[replyAt] = message;
    const finishReason = await result.finishReason;
    if (finishReason !== "stop") throw new Error(finishReason);
    return result.text;
  };
}
