import { agent, fallback, jsonSchema, tool, toolResult } from "isolane";
import { gemini, geminiEmbedder } from "isolane/gemini";
import { fakeProvider } from "isolane/testing";
import { describe, expect, test } from "vitest";
import * as z from "zod";
import { adapters, canned, echo, file, sse, viaJson } from "../providers/support.ts";

const event = (parts, finishReason) => ({ candidates: [{ content: { role: "model", parts }, finishReason }] });
const done = sse(event([{ text: "Done" }], "STOP"));
const agentOn = (server, options) => agent({ model: adapters.gemini(server), tools: { echo }, retries: 0, ...options });
const twoCalls = { calls: [{ name: "echo" }, { name: "echo" }] };

async function requestsFor(model, options, script = ["{}"], adapterOptions = {}) {
  const fake = fakeProvider(script);
  const { input = "Hello", ...rest } = options;
  await agent({ model: gemini(model, { apiKey: "test-key", fetch: fake.fetch, ...adapterOptions }), ...rest }).run(
    input,
  );
  expect(fake.refusals).toEqual([]);
  return fake.requests;
}

async function sentBack(...events) {
  const server = canned(sse(...events), done);
  const { messages } = await agentOn(server).run("Hello");
  await agentOn(server).run("More", { history: viaJson(messages) });
  return server.bodies.at(-1).contents[1].parts;
}

describe("signatures and ids", () => {
  test("Gemini's signature stays on the call that had it", async () => {
    const [, { body }] = await requestsFor("gemini-3-pro-preview", { tools: { echo } }, [twoCalls, "Done"]);
    const signatures = body.contents[1].parts.map((part) => part.thoughtSignature);
    expect(signatures).toEqual([expect.not.stringContaining("skip"), undefined]);
  });

  test("a turn that Anthropic began goes on under the placeholder", async () => {
    const fake = fakeProvider([{ ...twoCalls, reasoning: "Hm" }, "Done"]);
    const { messages } = await agent({ model: adapters.anthropic(fake), tools: { echo }, maxSteps: 1 }).run("Hello");
    await agentOn(fake).run([], { history: messages });
    const call = { functionCall: { name: "echo", args: {} }, thoughtSignature: "skip_thought_signature_validator" };
    expect(fake.requests[1].body.contents[1].parts).toEqual([call, call]);
    expect(fake.refusals).toEqual([]);
  });

  test("a signature at the end joins its text, and two signatures are never merged", async () => {
    const parts = [
      { text: "Hm", thought: true },
      { text: "Aha", thought: true, thoughtSignature: "s1" },
      { text: "A" },
      { text: "B" },
      { text: "", thoughtSignature: "s2" },
      { text: "", thoughtSignature: "s3" },
    ];
    const expected = [parts[1], { text: "AB", thoughtSignature: "s2" }, parts[5]];
    expect(await sentBack(event(parts, "STOP"))).toEqual(expected);
  });

  test("real ids are echoed, and one that Gemini used twice only once", async () => {
    const turn = { calls: [{ id: "real", name: "echo" }] };
    const requests = await requestsFor("gemini-2.5-flash", { tools: { echo } }, [turn, turn, "Done"]);
    const parts = requests[2].body.contents.slice(1).flatMap(({ parts }) => parts);
    const ids = parts.map((part) => (part.functionCall ?? part.functionResponse).id);
    expect(ids).toEqual(["real", "real", undefined, undefined]);
  });
});

describe("results", () => {
  test("calls that finish in reverse are answered in one turn, in call order, each with an object", async () => {
    const gates = [];
    const values = ["text", [1], null];
    const execute = ({ n }) =>
      new Promise((resolve) => {
        if (gates.unshift(() => resolve(values[n])) === 3) for (const open of gates) open();
      });
    const pick = tool({ description: "", input: z.object({ n: z.number() }), execute });
    const calls = [0, 1, 2, "bad"].map((n) => ({ name: "pick", input: { n } }));
    const [, { body }] = await requestsFor("gemini-2.5-flash", { tools: { pick } }, [{ calls }, "Done"]);
    expect(body.contents).toHaveLength(3);
    expect(body.contents[2].parts.map((part) => part.functionResponse.response)).toEqual([
      { output: "text" },
      { output: "[1]" },
      { output: "null" },
      { error: expect.stringContaining("n:") },
    ]);
  });

  test("Gemma gets its instructions and the output schema in the first turn, and no setting that it lacks", async () => {
    const options = {
      instructions: "Be brief.",
      output: z.object({ age: z.number() }),
      settings: { reasoning: "low" },
    };
    const [{ body }] = await requestsFor("gemma-3-27b-it", { ...options, tools: {} }, ['{"age":3}']);
    expect(Object.keys(body).sort()).toEqual(["contents", "generationConfig"]);
    expect(body.generationConfig).toEqual({});
    expect(body.contents).toEqual([
      { role: "user", parts: [{ text: expect.stringMatching(/^Be brief.*"age"/s) }, { text: "Hello" }] },
    ]);
  });

  const inline = { inlineData: { mimeType: "image/png", data: "AAAA" } };
  const remote = { fileData: { mimeType: "application/pdf", fileUri: "https://a.test/a.pdf" } };
  test.each([
    ["gemini-3-flash-preview", [inline], [remote, remote]],
    ["gemini-2.5-flash", undefined, [inline, remote, inline, remote]],
  ])("on %s files go inside a result where they can, and else after the last", async (model, inside, after) => {
    const content = [file("image/png"), { type: "file", url: "https://a.test/a.pdf" }, file("application/zip")];
    const tools = { echo: tool({ description: "", input: z.object({}), execute: () => toolResult({ content }) }) };
    const [, { body }] = await requestsFor(model, { tools }, [twoCalls, "Done"]);
    const functionResponse = { name: "echo", response: { output: expect.stringContaining("zip") }, parts: inside };
    expect(body.contents.slice(2).map(({ parts }) => parts)).toEqual([
      [{ functionResponse }, { functionResponse }],
      after,
    ]);
  });
});

describe("replies", () => {
  const code = { executableCode: { language: "PYTHON", code: "1" }, thoughtSignature: "s" };
  const ran = { codeExecutionResult: { outcome: "OUTCOME_OK" } };

  test("the provider's own work, images and unknown parts go back in place", async () => {
    const parts = [code, ran, { novel: {} }, { inlineData: { mimeType: "image/png", data: "AAAA" } }, { text: "One" }];
    expect(await sentBack(event(parts, "STOP"))).toEqual(parts);
  });

  test("null counts as absent", async () => {
    const absent = { text: null, functionCall: null, executableCode: null, thoughtSignature: null };
    expect(await sentBack(event([absent, { ...absent, text: "One" }], "STOP"))).toEqual([{ text: "One" }]);
  });

  test("code that was cut off before its result does not", async () => {
    expect(await sentBack(event([code, ran, code], "MAX_TOKENS"))).toEqual([code, ran]);
  });

  test("grounding becomes sources", async () => {
    const web = { uri: "https://a.test/", title: "A" };
    const candidate = { finishReason: "STOP", groundingMetadata: { groundingChunks: [{ web }, { web }, {}] } };
    const { messages } = await agentOn(canned(sse({ candidates: [candidate] }))).run("Hello");
    expect(messages[1].content).toEqual([{ type: "source", url: web.uri, title: "A" }]);
  });

  test.each([
    ["refused", { promptFeedback: { blockReason: "OTHER" } }],
    ["refused", event(undefined, "RECITATION")],
    ["refused", event(undefined, "IMAGE_PROHIBITED_CONTENT")],
    ["limit", event(undefined, "CONTINUATION")],
  ])("the status is %s after %j", async (status, last) => {
    expect(await agentOn(canned(sse(last))).run("Hello")).toMatchObject({ status });
  });

  test.each(["MALFORMED_FUNCTION_CALL", "UNEXPECTED_TOOL_CALL", "OTHER"])("%s is a failure", async (reason) => {
    const run = agentOn(canned(sse(event([{ text: "So" }], reason)))).run("Hello");
    await expect(run).rejects.toMatchObject({ retryable: true, message: expect.stringContaining(reason) });
  });

  test.each(["ESCALATION", "MODEL_ARMOR", "IMAGE_SAFETY", 8])(
    "the safety stop %s runs no call, and is neither retried nor passed on",
    async (reason) => {
      const server = canned(sse(event([{ functionCall: { name: "echo" } }], reason)), done);
      const model = fallback(adapters.gemini(server), adapters.gemini(server));
      const { status, messages } = await agentOn(server, { model, retries: 2 }).run("Hello");
      expect([status, server.bodies.length]).toEqual(["refused", 1]);
      expect(messages.filter((message) => message.status === "ok")).toEqual([]);
    },
  );

  const counted = (last, promptTokenCount, candidatesTokenCount) =>
    sse({ ...last, usageMetadata: { promptTokenCount, candidatesTokenCount } });

  test.each([
    ["no parts", event(undefined, "STOP")],
    ["an empty text", event([{ text: "", thoughtSignature: "s" }], "STOP")],
    ["only thoughts", event([{ text: "Hm", thought: true }], "STOP")],
    ["a malformed call", event(undefined, "MALFORMED_FUNCTION_CALL")],
    ["a call of a tool that is not on offer", event(undefined, "UNEXPECTED_TOOL_CALL")],
  ])("a reply with %s is asked again, is counted, and never passes for an answer", async (_, slip) => {
    const called = sse(event([{ functionCall: { name: "echo" } }], "STOP"));
    const server = canned(called, counted(slip, 40), counted(event([{ text: "Rain." }], "STOP"), 40, 2));
    const result = await agentOn(server, { retries: 1 }).run("Hello");
    expect(result).toMatchObject({ text: "Rain.", usage: { input: 80, output: 2 } });
    await expect(agentOn(canned(called, counted(slip, 40))).run("Hello")).rejects.toMatchObject({ code: "provider" });
  });

  describe("a reply that reaches the limit of one request", () => {
    const broken = (text, continuationToken) => ({
      candidates: [{ content: { parts: [{ text }] }, finishReason: "CONTINUATION", continuationToken }],
    });

    test("goes on with its token, and becomes one message", async () => {
      const last = event([{ text: "three." }], "STOP");
      const server = canned(
        counted(broken("One, ", "a"), 10, 5),
        counted(broken("two, ", "b"), 15, 5),
        counted(last, 20, 3),
      );
      const { messages, status } = await agentOn(server).run("Count");
      const [first, ...rest] = server.bodies;
      expect(rest).toEqual(["a", "b"].map((continuationToken) => ({ ...first, continuationToken })));
      expect([status, messages[1].content]).toEqual(["completed", [{ type: "text", text: "One, two, three." }]]);
      expect(messages[1]).toMatchObject({ usage: { input: 45, output: 13 }, contextTokens: 23 });
      await agentOn(server).run("More", { history: messages });
      expect(server.bodies[3].continuationToken).toBeUndefined();
    });

    test("may end with an empty piece", async () => {
      const server = canned(sse(broken("All.", "a")), sse(event(undefined, "STOP")));
      expect(await agentOn(server).run("Count")).toMatchObject({ status: "completed", text: "All." });
    });

    test("is cut off if it never ends", async () => {
      const server = canned(sse(broken("La", "a")));
      expect(await agentOn(server).run("Sing")).toMatchObject({ status: "limit", limit: "length" });
      expect(server.bodies).toHaveLength(10);
    });
  });

  test("usage that follows the finish counts, and an event without counts does not", async () => {
    const usageMetadata = { promptTokenCount: 5, toolUsePromptTokenCount: 2, thoughtsTokenCount: 3 };
    const body = done + sse({ usageMetadata }, { usageMetadata: { trafficType: "ON_DEMAND" } });
    expect((await agentOn(canned(body)).run("Hello")).usage).toEqual({ input: 7, output: 3, reasoning: 3 });
  });

  test("a prompt with no count of its own is what is left of the total", async () => {
    const body = done + sse({ usageMetadata: { candidatesTokenCount: 4, thoughtsTokenCount: 6, totalTokenCount: 90 } });
    expect((await agentOn(canned(body)).run("Hello")).usage).toEqual({ input: 80, output: 10, reasoning: 6 });
  });

  test("a finish reason may be a number", async () => {
    const run = (reason) => agentOn(canned(sse(event([{ text: "A" }], reason)))).run("Hello", { retries: 0 });
    expect((await run(1)).status).toBe("completed");
    expect((await run(2)).status).toBe("limit");
    expect((await run(3)).status).toBe("refused");
    await expect(run(12)).rejects.toMatchObject({ code: "provider" });
  });

  test("events that come as one array are read", async () => {
    const body = JSON.stringify([event([{ text: "A" }]), event([{ text: "B" }], "STOP")]);
    expect((await agentOn(canned(body)).run("Hello")).text).toBe("AB");
  });

  const opening = event([{ functionCall: { name: "echo", willContinue: true } }]);
  const piece = (arg) => event([{ functionCall: { partialArgs: [arg], willContinue: true } }]);
  test("input that Vertex AI streams by path is put together", async () => {
    const body = sse(
      opening,
      piece({ jsonPath: "$.say", stringValue: "he" }),
      piece({ jsonPath: "$.say", stringValue: "llo" }),
      piece({ jsonPath: "$.list[0]['a b']", numberValue: 0 }),
      piece({ jsonPath: "$.__proto__.on", boolValue: false }),
      event([{ functionCall: {} }], "STOP"),
    );
    const { messages } = await agentOn(canned(body, done)).run("Hello");
    expect(JSON.stringify(messages[1].content[0].input)).toBe(
      '{"say":"hello","list":[{"a b":0}],"__proto__":{"on":false}}',
    );
  });

  test("streamed input that never closes is no call", async () => {
    const ending = (reason) => agentOn(canned(sse(opening, event([], reason)))).run("Hello");
    expect((await ending("MAX_TOKENS")).messages.slice(1).flatMap(({ content }) => content)).toEqual([]);
    await expect(ending("STOP")).rejects.toMatchObject({ code: "provider" });
  });
});

describe("requests", () => {
  test("the key goes in a header, and the name stays text", async () => {
    const [{ url, headers }] = await requestsFor("models/a b?c", {});
    expect(url).toBe("https://generativelanguage.googleapis.com/v1beta/models/a%20b%3Fc:streamGenerateContent?alt=sse");
    expect(headers).toEqual({ "content-type": "application/json", "x-goog-api-key": "test-key" });
  });

  test.each([
    ["gemini-2.0-flash", "high", undefined],
    ["gemini-2.5-flash", "none", { includeThoughts: false, thinkingBudget: 0 }],
    ["gemini-2.5-pro", "none", { includeThoughts: false, thinkingBudget: 128 }],
    ["gemini-2.5-pro", "medium", { includeThoughts: true, thinkingBudget: 8192 }],
    ["gemini-3-flash-preview", "none", { includeThoughts: false, thinkingLevel: "MINIMAL" }],
    ["gemini-3-pro-preview", "medium", { includeThoughts: true, thinkingLevel: "HIGH" }],
    ["gemini-3.1-pro-preview", "medium", { includeThoughts: true, thinkingLevel: "MEDIUM" }],
    ["gemini-3.8-flash", "minimal", { includeThoughts: true, thinkingLevel: "LOW" }],
    ["gemini-flash-latest", "high", { includeThoughts: true, thinkingLevel: "HIGH" }],
  ])("%s takes the effort %s", async (model, reasoning, thinkingConfig) => {
    const settings = { reasoning, temperature: 0, topP: 0.5, maxOutputTokens: 99, stop: ["END"], cache: true };
    const [{ body }] = await requestsFor(model, { settings });
    const expected = { thinkingConfig, temperature: 0, topP: 0.5, maxOutputTokens: 99, stopSequences: ["END"] };
    expect(body.generationConfig).toEqual(expected);
  });

  test.each([
    ["none", { mode: "NONE" }],
    ["required", { mode: "ANY" }],
    [{ name: "echo" }, { mode: "ANY", allowedFunctionNames: ["echo"] }],
  ])("the tool choice %j is translated", async (toolChoice, functionCallingConfig) => {
    const [{ body }] = await requestsFor("gemini-2.5-flash", { tools: { echo }, settings: { toolChoice } });
    expect(body.toolConfig).toEqual({ functionCallingConfig });
  });

  test("the provider's tools are allowed beside ours", async () => {
    const providerTools = [{ googleSearch: {} }];
    const [{ body }] = await requestsFor("gemini-3-flash-preview", { tools: { echo } }, ["Hi"], { providerTools });
    expect(body.tools[1]).toEqual(providerTools[0]);
    expect(body.toolConfig).toEqual({ includeServerSideToolInvocations: true });
  });
});

describe("structured output", () => {
  const output = z.object({ kind: z.literal("cat").optional(), name: z.string().min(2).optional() });

  test("the schema keeps to Gemini's keywords", async () => {
    const [{ body }] = await requestsFor("gemini-2.5-flash", { output });
    expect(body.generationConfig.responseJsonSchema.properties).toEqual({
      kind: { type: "string", enum: ["cat"] },
      name: { type: "string", description: '{"minLength":2}' },
    });
  });

  test("an older model with tools is asked in words", async () => {
    const [{ body }] = await requestsFor("gemini-2.5-flash", { output, tools: { echo } });
    expect(body.generationConfig).toEqual({});
    expect(body.systemInstruction.parts[0].text).toMatch(/JSON.*"kind"/);
  });

  test("JSON mode waits until a forced call has been made", async () => {
    const options = { output, tools: { echo }, settings: { toolChoice: "required" } };
    const requests = await requestsFor("gemini-3-flash-preview", options, [twoCalls, "{}"]);
    expect(requests.map(({ body }) => body.generationConfig.responseMimeType)).toEqual([undefined, "application/json"]);
  });

  test("a recursion that can end is sent", async () => {
    const tree = z.object({ kids: z.lazy(() => z.array(tree)) });
    const [{ body }] = await requestsFor("gemini-2.5-flash", { output: tree }, ['{"kids":[]}']);
    expect(body.generationConfig.responseJsonSchema.properties.kids.items).toEqual({ $ref: "#" });
  });

  const chain = z.object({ next: z.lazy(() => chain.nullable()) });
  test.each([
    ["output/properties/next", chain],
    ["output/properties/a/allOf", jsonSchema({ type: "object", properties: { a: { allOf: [{}, {}] } } })],
  ])("what cannot be taken at %s is named before any request", async (path, output) => {
    const fake = fakeProvider([]);
    const run = agentOn(fake, { output }).run("Hello");
    await expect(run).rejects.toMatchObject({ code: "config", message: expect.stringContaining(`${path}.`) });
    expect(fake.requests).toEqual([]);
  });
});

describe("embeddings", () => {
  const embedderOn = ({ fetch }, options) =>
    geminiEmbedder("models/gemini-embedding-001", { apiKey: "test-key", fetch, ...options });

  test("texts go in batches of 100 and come back in order", async () => {
    const fake = fakeProvider([]);
    const embedder = embedderOn(fake, { dimensions: 4, taskType: "RETRIEVAL_QUERY" });
    const { embeddings } = await embedder.embed(Array.from({ length: 205 }, (_, n) => `Text ${n}`));
    expect(fake.requests.map(({ body }) => body.requests.length)).toEqual([100, 100, 5]);
    expect(fake.requests[0].body.requests[0]).toMatchObject({ outputDimensionality: 4, taskType: "RETRIEVAL_QUERY" });
    expect((await embedder.embed(["Text 204", "Text 7"])).embeddings).toEqual([embeddings[204], embeddings[7]]);
  });

  test("a stop sends no further batch", async () => {
    const fake = fakeProvider([]);
    const stop = new AbortController();
    const fetch = (url, init) => fake.fetch(url, init).finally(() => stop.abort());
    const work = embedderOn({ fetch }, { batchSize: 1 }).embed(["a", "b"], { signal: stop.signal });
    await expect(work).rejects.toMatchObject({ name: "AbortError" });
    expect(fake.requests).toHaveLength(1);
  });

  test("a reply with too few vectors is an error", async () => {
    const work = embedderOn(canned('{"embeddings":[{"values":[1]}]}')).embed(["a", "b"]);
    await expect(work).rejects.toMatchObject({ code: "provider" });
  });
});
