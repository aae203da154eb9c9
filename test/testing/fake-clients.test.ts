// The providers' own clients are the judges: they must read the fake's replies, and it must accept what they send back.
import Anthropic from "@anthropic-ai/sdk";
import { GoogleGenAI } from "@google/genai";
import OpenAI from "openai";
import { afterEach, describe, expect, test, vi } from "vitest";
import { fakeProvider } from "../../src/testing/fake/provider.ts";

afterEach(() => vi.unstubAllGlobals());

const apiKey = "the-right-key";
const schema = { type: "object" as const };
const question = { role: "user" as const, content: "Weather?" };
const openai = (fake) => new OpenAI({ apiKey, fetch: fake.fetch, maxRetries: 0 });

function google(fake) {
  vi.stubGlobal("fetch", fake.fetch);
  return new GoogleGenAI({ apiKey }).models;
}

/** Each asks once, after `earlier`, and gives its reading and the history that answers the calls. */
const clients = {
  async chat(fake, stream, earlier: any[] = []) {
    const messages = [{ role: "system", content: "Be brief" }, question, ...earlier];
    const body: any = {
      model: "gpt-5",
      messages,
      tools: [{ type: "function", function: { name: "f", parameters: schema } }],
    };
    const api = openai(fake).chat.completions;
    const { choices, usage }: any = await (stream
      ? api.stream({ ...body, stream_options: { include_usage: true } }).finalChatCompletion()
      : api.create(body));
    const { parsed, ...message } = choices[0].message;
    const calls = message.tool_calls ?? [];
    return {
      text: message.content ?? message.refusal,
      calls: calls.map((call) => [call.function.name, JSON.parse(call.function.arguments)]),
      finish: message.refusal ? "refusal" : choices[0].finish_reason,
      usage: [
        usage.prompt_tokens,
        usage.completion_tokens,
        usage.prompt_tokens_details.cached_tokens,
        usage.completion_tokens_details.reasoning_tokens,
      ],
      history: [message, ...calls.map(({ id }) => ({ role: "tool", tool_call_id: id, content: "Sun" }))],
    };
  },

  async responses(fake, stream, earlier: any[] = []) {
    const tools = [{ type: "function", name: "f", parameters: schema, strict: false }];
    const body: any = { model: "gpt-5", store: false, instructions: "Be brief", input: [question, ...earlier], tools };
    const api = openai(fake).responses;
    let streamed = "";
    const reply: any = await (stream
      ? api
          .stream(body)
          .on("response.output_text.delta", (event: any) => (streamed = event.snapshot))
          .finalResponse()
      : api.create(body));
    const output = JSON.parse(
      JSON.stringify(reply.output, (key, value) => (key.startsWith("parsed") ? undefined : value)),
    );
    const calls = output.filter((item) => item.type === "function_call");
    const refusal = output[0]?.content?.[0].refusal;
    const { usage } = reply;
    return {
      text: refusal ?? (stream ? streamed : reply.output_text),
      reasoning: output[0]?.summary?.[0].text,
      calls: calls.map((call) => [call.name, JSON.parse(call.arguments)]),
      finish: refusal ? "refusal" : (reply.incomplete_details?.reason ?? reply.status),
      usage: [
        usage.input_tokens,
        usage.output_tokens,
        usage.input_tokens_details.cached_tokens,
        usage.output_tokens_details.reasoning_tokens,
      ],
      history: [...output, ...calls.map(({ call_id }) => ({ type: "function_call_output", call_id, output: "Sun" }))],
    };
  },

  async anthropic(fake, stream, earlier: any[] = []) {
    const body = {
      model: "claude-test",
      max_tokens: 99,
      system: "Be brief",
      messages: [question, ...earlier],
      tools: [{ name: "f", input_schema: schema }],
    };
    const api = new Anthropic({ apiKey, fetch: fake.fetch, maxRetries: 0 }).messages;
    const { content, usage, stop_reason }: any = await (stream ? api.stream(body).finalMessage() : api.create(body));
    const calls = content.filter((block) => block.type === "tool_use");
    const results = calls.map(({ id }) => ({ type: "tool_result", tool_use_id: id, content: "Sun" }));
    return {
      text: content.map((block) => block.text ?? "").join(""),
      reasoning: content[0]?.thinking,
      calls: calls.map((call) => [call.name, call.input]),
      finish: stop_reason,
      usage: [
        usage.input_tokens + usage.cache_read_input_tokens,
        usage.output_tokens,
        usage.cache_read_input_tokens,
        usage.output_tokens_details?.thinking_tokens,
      ],
      history: [
        { role: "assistant", content },
        { role: "user", content: results },
      ],
    };
  },

  async gemini(fake, stream, earlier: any[] = []) {
    const config = {
      systemInstruction: "Be brief",
      tools: [{ functionDeclarations: [{ name: "f", parametersJsonSchema: schema }] }],
    };
    const body = {
      model: "gemini-3-pro",
      contents: [{ role: "user", parts: [{ text: "Weather?" }] }, ...earlier],
      config,
    };
    const chunks: any[] = [];
    if (stream) for await (const chunk of await google(fake).generateContentStream(body)) chunks.push(chunk);
    else chunks.push(await google(fake).generateContent(body));
    const parts = chunks.flatMap((chunk) => chunk.candidates[0].content.parts).filter((part) => part.text !== "");
    const joined = (thought) => parts.map((part) => (part.thought === thought && part.text) || "").join("");
    const calls = chunks.flatMap((chunk) => chunk.functionCalls ?? []);
    const { usageMetadata: usage, candidates } = chunks.at(-1);
    const results = calls.map(({ name }) => ({ functionResponse: { name, response: { output: "Sun" } } }));
    return {
      text: joined(undefined),
      reasoning: joined(true),
      calls: calls.map((call) => [call.name, call.args]),
      finish: candidates[0].finishReason,
      usage: [
        usage.promptTokenCount,
        usage.candidatesTokenCount + usage.thoughtsTokenCount,
        usage.cachedContentTokenCount,
        usage.thoughtsTokenCount,
      ],
      history: [
        { role: "model", parts },
        { role: "user", parts: results },
      ],
    };
  },
};

const finishes = {
  chat: { stop: "stop", "tool-calls": "tool_calls", length: "length", refusal: "refusal" },
  responses: { stop: "completed", "tool-calls": "completed", length: "max_output_tokens", refusal: "refusal" },
  anthropic: { stop: "end_turn", "tool-calls": "tool_use", length: "max_tokens", refusal: "refusal" },
  gemini: { stop: "STOP", "tool-calls": "STOP", length: "MAX_TOKENS", refusal: "SAFETY" },
};

describe.each(Object.entries(clients))("%s", (protocol, ask) => {
  test.each([
    ["a stream", true, undefined],
    ["a stream of single bytes", true, 1],
    ["plain JSON", false, undefined],
  ])("the client reads %s and carries the conversation on", async (_, stream, chunkSize) => {
    const calls = [{ name: "f", input: { city: "Tromsø😀" } }, { name: "f" }];
    const usage = { input: 100, output: 30, cachedInput: 60, reasoning: 20 };
    const fake = fakeProvider([{ reasoning: "Let me see", text: ["é", "😀!"], calls, usage }, "Sunny"], {
      apiKey,
      chunkSize,
      bindThinking: true,
    });

    const first = await ask(fake, stream);
    expect(first).toMatchObject({
      text: "é😀!",
      calls: [
        ["f", { city: "Tromsø😀" }],
        ["f", {}],
      ],
      usage: [100, 30, 60, 20],
      finish: finishes[protocol]["tool-calls"],
      ...(protocol !== "chat" && { reasoning: "Let me see" }),
    });
    expect((await ask(fake, stream, first.history)).text).toBe("Sunny");

    expect(fake.requests[1]).toMatchObject({
      protocol,
      tools: ["f"],
      messages: [
        { role: "system", text: "Be brief" },
        { role: "user", text: "Weather?" },
        { role: "assistant", text: "é😀!", calls },
        { role: "tool", text: "Sun" },
        { role: "tool", text: "Sun" },
      ],
    });
    const [, , turn, ...results] = fake.requests[1].messages;
    expect(results.map((result) => result.callId)).toEqual(turn.calls!.map((call) => call.id));
    expect(fake.open).toBe(0);
  });

  test.each(["stop", "length", "refusal"] as const)("the client reads the finish %s", async (finish) => {
    expect(await ask(fakeProvider([{ text: "No", finish }]), true)).toMatchObject({
      text: "No",
      finish: finishes[protocol][finish],
    });
  });

  test("the client reads a scripted error", async () => {
    const fake = fakeProvider([{ error: { status: 429, message: "Slow down" } }]);
    await expect(ask(fake, true)).rejects.toMatchObject({ status: 429, message: expect.stringContaining("Slow down") });
  });

  test("the client's wrong key is refused", async () => {
    const fake = fakeProvider(["ok"], { apiKey: "another" });
    await expect(ask(fake, true)).rejects.toMatchObject({
      status: protocol === "gemini" ? 400 : 401,
      message: expect.stringMatching(/key/),
    });
  });

  test("the client reads an error inside the stream", async () => {
    await expect(ask(fakeProvider([{ text: "Hi", errorAfter: 2 }]), true)).rejects.toThrow(/overloaded/i);
  });
});

test("both clients get the same unit vector for a text, and OpenAI's come out of order", async () => {
  const fake = fakeProvider([]);
  const texts = ["a", "b", "a"];
  const { data } = await openai(fake).embeddings.create({ model: "e", input: texts, dimensions: 5 });
  const { embeddings } = await google(fake).embedContent({
    model: "e",
    contents: texts,
    config: { outputDimensionality: 5 },
  });
  const vectors = embeddings!.map((embedding) => embedding.values!);

  expect(data.map((item) => item.index)).toEqual([1, 0, 2]);
  expect(data.toSorted((a, b) => a.index - b.index).map((item) => item.embedding)).toEqual(vectors);
  expect(vectors[0]).toHaveLength(5);
  expect(vectors[0]).toEqual(vectors[2]);
  expect(vectors[0]).not.toEqual(vectors[1]);
  expect(Math.hypot(...vectors[0])).toBeCloseTo(1);
});
