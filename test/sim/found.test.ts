// Each fault that the simulation or the fuzzers have found, made small.
import { agent, jsonSchema, type Store, subagent, tool } from "isolane";
import { anthropic } from "isolane/anthropic";
import { chat } from "isolane/client";
import { gemini } from "isolane/gemini";
import { fromOpenAI, openaiChat, openaiResponses } from "isolane/openai";
import { handler } from "isolane/server";
import { memoryStore, session } from "isolane/session";
import { fakeProvider, scriptedModel } from "isolane/testing";
import { expect, onTestFinished, test, vi } from "vitest";
import { Transcript } from "../../src/client/transcript.ts";

const ask = tool({ description: "Asks the user", input: jsonSchema({ type: "object" }) });

test("a stopped run whose pause the store never took is aborted, not paused", async () => {
  const base = memoryStore();
  const controller = new AbortController();
  const store: Store = {
    ...base,
    append(id, at, entries) {
      if (!JSON.stringify(entries).includes('"status":"pending"')) return base.append(id, at, entries);
      setTimeout(() => controller.abort());
      return new Promise(() => {});
    },
  };
  const model = scriptedModel([{ calls: [{ name: "ask" }] }]);
  const stored = session(agent({ model, tools: { ask }, abortGraceMs: 1 }), { store, id: "a" });

  expect(await stored.run("Hi", { signal: controller.signal })).toMatchObject({ status: "aborted", pending: [] });
});

const statusesIn = (messages: readonly any[]) => messages.flatMap(({ status }) => status ?? []);

test("a chat shows a result that arrived before it knew of the call", async () => {
  const model = scriptedModel(["Hello.", { calls: [{ name: "ask" }] }, "Fine."]);
  const stored = session(agent({ model, tools: { ask } }), { store: memoryStore(), id: "a" });
  const page = chat({ session: stored });
  await page.send("Hi");
  await stored.run("From elsewhere");

  expect(statusesIn((await page.send("Never mind")).messages)).toEqual(["denied"]);
});

test("a chat takes the stored result in place of one from a run that was taken over", async () => {
  const call = { id: "r", role: "assistant", content: [{ type: "tool-call", id: "c", name: "look", input: {} }] };
  const result = { id: "r.0", role: "tool", callId: "c", name: "look", content: [] };
  const events = [
    { type: "message", message: call },
    { type: "message", message: { ...result, status: "interrupted" } },
    { type: "end", status: "failed", pending: [], error: { code: "conflict", message: "Taken over." } },
  ];
  let messages: object[] = [];
  async function fetch(url: string) {
    if (url.endsWith("/messages")) return Response.json({ messages, pending: [], running: false });
    const sent = url.endsWith("/runs") ? events : [];
    if (sent.length > 0) messages = [call, { ...result, status: "ok" }];
    const body = sent.map((event, id) => `id: ${id}\ndata: ${JSON.stringify(event)}\n\n`).join("");
    return new Response(body, { headers: { "content-type": "text/event-stream" } });
  }

  expect(statusesIn((await chat({ url: "https://chat.test", id: "a", fetch }).send("Hi")).messages)).toEqual(["ok"]);
});

test("a chat connects again when its stream has died in silence", async () => {
  vi.useFakeTimers();
  onTestFinished(() => void vi.useRealTimers());
  const assistant = agent({ model: scriptedModel(["Hello."]) });
  const handle = handler({ agent: assistant, store: memoryStore(), authorize: () => ({ caller: "ann" }) });
  async function fetch(url: string, init: RequestInit) {
    const response = await handle(new Request(url, init));
    return url.endsWith("/runs") ? new Response(new ReadableStream(), response) : response;
  }
  const page = chat({ url: "https://chat.test", id: "a", fetch });

  void page.send("Hi");
  await vi.advanceTimersByTimeAsync(70_000);

  expect(page.snapshot).toMatchObject({ status: "idle", messages: [{ role: "user" }, { role: "assistant" }] });
});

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

test("a stop leaves no timer behind when a sub-agent's timeout falls within the grace", async () => {
  vi.useFakeTimers();
  onTestFinished(() => void vi.useRealTimers());
  const hang = { ...ask, execute: () => new Promise(() => {}) };
  const child = agent({ model: scriptedModel([{ calls: [{ name: "hang" }] }]), tools: { hang } });
  const helper = subagent(child, { description: "Helps", timeoutMs: 100 });
  const model = scriptedModel([{ calls: [{ name: "helper", input: { task: "Wait" } }] }]);
  const stream = agent({ model, tools: { helper } }).stream("Hi");
  const timersLeft = stream.result.then(() => vi.getTimerCount());

  await vi.advanceTimersByTimeAsync(50);
  stream.abort();
  await vi.advanceTimersByTimeAsync(500);

  expect(await timersLeft).toBe(0);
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

test("a result shows once when a recovery reuses a call id of a reply that was never stored", () => {
  const content = [{ type: "tool-call", id: "call_0", name: "look", input: {} }];
  const result = { id: "new.0", role: "tool", callId: "call_0", name: "look", status: "ok", content: [] };
  const transcript = new Transcript();
  for (const id of ["lost", "new"])
    transcript.take({ type: "message", message: { id, role: "assistant", content } as any });
  transcript.take({ type: "message", message: result as any });

  expect(statusesIn(transcript.read().messages)).toEqual(["ok"]);
});

test.each(["steer", "rewind"])("a store that fails under %s is reported as a store error", async (route) => {
  const onError = vi.fn();
  const store = { ...memoryStore(), read: () => Promise.reject(new Error("down")) };
  const handle = handler({ agent: agent({ model: scriptedModel([]) }), store, authorize: () => true, onError });
  const body = JSON.stringify(route === "steer" ? { input: "Hi" } : { messageId: "m" });
  const headers = { "content-type": "application/json" };
  await handle(new Request(`http://chat.test/a/${route}`, { method: "POST", headers, body }));

  expect(onError.mock.calls.map(([error]) => error.code)).toEqual(["store"]);
});

test("a first write that lands after its run was given up starts nothing, and the run is closed", async () => {
  const inner = memoryStore();
  const controller = new AbortController();
  let land = () => {};
  let ended = () => {};
  const closed = new Promise<void>((resolve) => {
    ended = resolve;
  });
  const append: Store["append"] = async (id, at, entries) => {
    if (at === 0) {
      await new Promise<void>((resolve) => {
        land = resolve;
        controller.abort();
      });
    }
    const landed = await inner.append(id, at, entries);
    if (entries.some(({ type }) => type === "end")) ended();
    return landed;
  };
  const run = vi.fn((messages, next) => next(messages));
  const assistant = agent({ model: scriptedModel([]), abortGraceMs: 0, middleware: [{ run }] });
  const talk = session(assistant, { store: { ...inner, append }, id: "a" });

  expect((await talk.run("Hi", { signal: controller.signal })).status).toBe("aborted");
  land();
  await closed;
  expect([run.mock.calls, await talk.recover()]).toEqual([[], undefined]);
});
