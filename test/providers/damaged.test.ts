import { agent } from "isolane";
import { anthropic } from "isolane/anthropic";
import { gemini } from "isolane/gemini";
import { fromOpenAI, openaiChat, openaiResponses } from "isolane/openai";
import { fakeProvider } from "isolane/testing";
import { expect, test } from "vitest";

const statusesIn = (messages: readonly any[]) => messages.flatMap(({ status }) => status ?? []);

const replying = (body: object) => ({ apiKey: "key", fetch: async () => Response.json(body) });

test("a token count that is no number stays out of the usage", async () => {
  const choices = [{ message: { content: "Hi" }, finish_reason: "stop" }];
  const model = openaiChat("gpt-5", replying({ choices, usage: { prompt_tokens: "many", completion_tokens: 1 } }));

  expect((await agent({ model }).run("Hi")).usage).toEqual({ input: 0, output: 0 });
});

test("a call with an unreadable id and name gets an error result, and is not blamed on the program", async () => {
  const content = [{ type: "tool_use", id: { toString: 0 }, name: null, input: {} }];
  const model = anthropic("claude-sonnet-4-5", replying({ content, stop_reason: "tool_use" }));

  expect(statusesIn((await agent({ model, maxSteps: 1 }).run("Hi")).messages)).toEqual(["error"]);
});

test("a block with no type fails its reply, and does not spoil the conversation", async () => {
  const model = anthropic("claude-sonnet-4-5", replying({ content: [{ type: null }], stop_reason: "end_turn" }));
  const error = await agent({ model, retries: 0 })
    .run("Hi")
    .catch((thrown) => thrown);

  expect(error.code).toBe("provider");
  expect(error.result.messages).toMatchObject([{ role: "user" }]);
});

test("a conversation goes on after a reply that held one item twice", async () => {
  const { fetch } = fakeProvider([{ reasoning: "Hm", text: "Hello." }, "Fine."]);
  const assistant = agent({ model: openaiResponses("gpt-5", { apiKey: "key", fetch }) });
  const [input, reply] = (await assistant.run("Hi")).messages;
  const history = [input!, { ...reply!, content: [...reply!.content, ...reply!.content] }];

  expect((await assistant.run("Go on", { history })).text).toBe("Fine.");
});

test.each([["text"], [[null]]])("fromOpenAI names annotations that it cannot read: %j", (annotations: any) => {
  expect(() => fromOpenAI([{ role: "assistant", content: "Hi", annotations }])).toThrow("messages[0].annotations");
});

test("a conversation goes on after a file whose base64 is broken", async () => {
  const model = gemini("gemini-3-pro-preview", { apiKey: "key", fetch: fakeProvider(["Fine."]).fetch });
  const file = { type: "file", mediaType: "image/png", url: "data:image/png;base64,not base64!" } as const;

  expect((await agent({ model }).run(["Look", file])).text).toBe("Fine.");
});

test("a conversation goes on after a reasoning item that came without its summary", async () => {
  const { fetch } = fakeProvider([{ reasoning: "Hm", text: "Hello.", json: true }, "Fine."]);
  const damaging = async (url: string, init: RequestInit) =>
    new Response((await (await fetch(url, init)).text()).replace('"summary":', '"other":'));
  const assistant = agent({ model: openaiResponses("gpt-5", { apiKey: "key", fetch: damaging as any }) });

  expect((await assistant.run("Go on", { history: (await assistant.run("Hi")).messages })).text).toBe("Fine.");
});
