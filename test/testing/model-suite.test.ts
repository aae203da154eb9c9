import { AgentError } from "isolane";
import { fakeProvider, modelSuite } from "isolane/testing";
import { describe, expect, test } from "vitest";
import { adapters, protocols } from "../providers/support.ts";

describe.each(protocols)("%s", (protocol) => {
  for (const { name, run } of modelSuite(({ fetch, apiKey }) => adapters[protocol]({ fetch, apiKey }))) test(name, run);
});

test("a model on a mock of its own passes, by the turns alone", async () => {
  for (const { run } of modelSuite(({ turns, apiKey }) =>
    adapters.gemini({ fetch: fakeProvider(turns).fetch, apiKey }),
  ))
    await expect(run()).resolves.toBeUndefined();
});

const onReply = (change) => (generate) => async (request, emit) => change(await generate(request, emit));
const onRequest = (change) => (generate) => (request, emit) => generate({ ...request, ...change(request) }, emit);
const onError = (handle) => (generate) => (request, emit) => generate(request, emit).catch(handle);
const fail = (error) => Promise.reject(error);
const onParts = (change) => onReply((reply) => ({ ...reply, content: change(reply.content) }));

function sharingText(generate) {
  let text;
  return async (request) => {
    text = "";
    await generate(request, (piece) => (text += piece.type === "text" ? piece.text : ""));
    return { content: text };
  };
}

test.concurrent.for([
  ["pushes no pieces", "text arrives", (generate) => (request) => generate(request, () => {})],
  ["shows reasoning as text", "reasoning is", onParts((parts) => parts.map(({ text }) => text))],
  ["reverses calls", "parallel calls", onParts((parts) => parts.toReversed())],
  ["leaves cached tokens out", "usage", onReply((reply) => ({ ...reply, usage: { input: 40, output: 30 } }))],
  ["hides a cut", "a reply cut", onReply((reply) => ({ ...reply, finish: "stop" }))],
  ["hides a refusal", "a refusal", onReply((reply) => ({ ...reply, finish: "stop" }))],
  ["shares state", "overlapping", sharingText],
  ["swallows errors", "a stream that is cut", onError(() => ({ content: "abc" }))],
  ["throws plain errors", "each failure", onError(({ message }) => fail(new Error(message)))],
  [
    "retries by itself",
    "each failure",
    (generate) =>
      (...all) =>
        generate(...all).catch(() => generate(...all)),
  ],
  [
    "leaks the key",
    "an error has",
    (generate, key) => onError(({ message }) => fail(new AgentError("auth", message + key)))(generate),
  ],
  ["ignores the signal", "a stop", onRequest(() => ({ signal: new AbortController().signal }))],
  ["drops instructions", "instructions", onRequest(() => ({ instructions: undefined }))],
  ["drops headers", "instructions", onRequest(() => ({ headers: {} }))],
  ["drops results", "its own history", onRequest(({ messages }) => ({ messages: messages.slice(0, 3) }))],
  [
    "sends foreign signatures",
    "another provider's",
    onRequest(({ messages }) => ({ instructions: JSON.stringify(messages) })),
  ],
  ["drops the schema", "the output schema", onRequest(() => ({ output: undefined }))],
])("a model that %s is caught", async ([, start, spoil]) => {
  const { name, run } = modelSuite(({ fetch, apiKey }) => {
    const model = adapters.anthropic({ fetch, apiKey });
    return { ...model, generate: spoil(model.generate, apiKey) };
  }).find(({ name }) => name.startsWith(start));
  await expect(run()).rejects.toThrow(`The model fails "${name}"`);
});
