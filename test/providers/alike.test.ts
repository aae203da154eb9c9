import { agent, tool, toolResult } from "isolane";
import { fakeProvider } from "isolane/testing";
import { describe, expect, test, vi } from "vitest";
import * as z from "zod";
import { adapters, canned, echo, file, protocols, viaJson } from "./support.ts";

const returning = (...content) =>
  tool({ description: "", input: z.object({}), execute: () => toolResult({ content }) });

describe.each(protocols)("%s", (protocol) => {
  const agentOn = (server, options) => agent({ model: adapters[protocol](server), ...options });

  test("a stream gives the same events wherever it is cut", async () => {
    let body;
    const fake = fakeProvider([{ text: ["é😀", "!"] }]);
    const fetch = async (url, init) => {
      body = await (await fake.fetch(url, init)).text();
      return new Response(body);
    };
    await agentOn({ fetch }).run("Hello");
    const bytes = Buffer.from(body.replace(/^data: /gm, ": comment\ndata:").replace(/\r?\n/g, "\r\n"));
    for (let at = 0; at < bytes.length; at++) {
      const pieces = [];
      const { status } = await agentOn(canned([bytes.subarray(0, at), bytes.subarray(at)]), { retries: 0 }).run("Hi", {
        onEvent: (event) => event.type === "text" && pieces.push(event.text),
      });
      if (`${status} ${pieces}` !== "completed é😀,!") expect.fail(`Cut at ${at}: ${status} ${pieces}`);
    }
  }, 30_000);

  test("a plain JSON reply is read like a stream", async () => {
    const turn = { reasoning: "Hm", text: "Hi", calls: [{ id: "a", name: "echo", input: { say: "x" } }] };
    const read = async (json) => {
      const fake = fakeProvider([{ ...turn, json }, "Done"]);
      const { messages } = await agentOn(fake, { tools: { echo } }).run("Hello");
      expect(fake.refusals).toEqual([]);
      return { ...messages[1], id: "", content: messages[1].content.map(({ native, ...part }) => part) };
    };
    expect(await read(true)).toEqual(await read(false));
  });

  test.concurrent.for([0, 6])("an overload after %i events is retried, with no doubled text", async (errorAfter) => {
    const fake = fakeProvider([{ text: [..."abcdefgh"], errorAfter }, "Whole"]);
    let shown = "";
    const { text } = await agentOn(fake).run("Hello", {
      onEvent({ type, text }) {
        if (type === "retry") shown = "";
        if (type === "text") shown += text;
      },
    });
    expect([text, shown, fake.requests.length]).toEqual(["Whole", "Whole", 2]);
  });

  test.concurrent("an overload that lasts is a typed error", async () => {
    const fake = fakeProvider(() => ({ text: [..."abcdefgh"], errorAfter: 6 }));
    const run = agentOn(fake, { retries: 1 }).run("Hello");
    await expect(run).rejects.toMatchObject({ code: "provider", retryable: true });
    expect(fake.requests).toHaveLength(2);
  });

  test("odd ids are made legal, the same way each time, and stay as they were in the history", async () => {
    const ids = ["functions.read:0", "functions_read_0", "x".repeat(200)];
    const history = [
      { role: "user", content: "Hello" },
      { role: "assistant", content: ids.map((id) => ({ type: "tool-call", id, name: "echo", input: {} })) },
      ...ids.map((callId, at) => ({ role: "tool", callId, content: `Result ${at}` })),
    ];
    const fake = fakeProvider(["A", "B"]);
    const { messages } = await agentOn(fake).run("More", { history });
    await agentOn(fake).run("More", { history: viaJson(history) });
    expect(fake.refusals).toEqual([]);
    expect(fake.requests[1].body).toEqual(fake.requests[0].body);
    const { 1: reply, ...rest } = fake.requests[0].messages;
    expect(Object.values(rest).filter(({ role }) => role === "tool")).toEqual(
      reply.calls.map(({ id }, at) => ({ role: "tool", callId: id, text: `Result ${at}` })),
    );
    expect(messages[1].content.map(({ id }) => id)).toEqual(ids);
  });

  test("structured output is given after tools, files and one correction", async () => {
    const fake = fakeProvider([{ calls: [{ name: "scan" }] }, '{"pages":0}', '{"pages":2,"tags":["a"]}']);
    const scan = returning("Scanned", file("image/png", "UkVT"), file("application/pdf", "UERG"));
    const output = z.object({ pages: z.int().min(1), tags: z.array(z.string()).max(3).optional() });
    const blob = new Blob(["IMG"], { type: "image/jpeg" });
    const result = await agentOn(fake, { tools: { scan }, output }).run([
      "Read",
      blob,
      file("application/pdf", "RE9D"),
    ]);
    expect(result.output).toEqual({ pages: 2, tags: ["a"] });
    expect(fake.refusals).toEqual([]);
    const sent = JSON.stringify(fake.requests[1].body);
    for (const needed of ["SU1H", "RE9D", "UkVT", "UERG", '"pages":{']) expect(sent).toContain(needed);
  });

  test("an image over the limit gives way to a note, and the chat goes on", async () => {
    const size = { anthropic: 11e6, gemini: 20e6 }[protocol] ?? 100;
    // Where the adapter knows no limit, the provider's refusal tells it.
    const fake = fakeProvider(({ body }, index) => {
      if (index === 0) return { calls: [{ name: "shoot" }] };
      return JSON.stringify(body).includes("AAAAAAAA")
        ? { error: { status: 400, message: "Image too large" } }
        : "Fine";
    });
    const assistant = agentOn(fake, { tools: { shoot: returning(file("image/png", "A".repeat(size))) } });
    const { messages } = await assistant.run("Hello");
    expect((await assistant.run("More", { history: messages })).text).toBe("Fine");
    expect(JSON.stringify(fake.requests.at(-1).body)).toContain("file left out");
    expect(fake.requests).toHaveLength(size > 100 ? 3 : 4);
    expect(messages[2].content[0].type).toBe("file");
  });

  test("a message is serialised once, however many steps follow", async () => {
    const fake = fakeProvider([{ calls: [{ name: "echo" }] }, { calls: [{ name: "echo" }] }, "Done"]);
    const stringify = vi.spyOn(JSON, "stringify");
    // The fake is kept from seeing the word, so that only the adapter's work is counted.
    const fetch = (url, init) => fake.fetch(url, { ...init, body: init.body.replace("Marker", "Hello") });
    await agentOn({ fetch }, { tools: { echo } }).run("Marker");
    const times = stringify.mock.results.filter(({ value }) => value?.includes("Marker")).length;
    stringify.mockRestore();
    expect(times).toBe(1);
  });

  test("a history that a middleware changes between steps is sent as if it were new", async () => {
    const calling = { calls: [{ name: "echo" }, { name: "echo" }] };
    const fake = fakeProvider([calling, calling, calling, calling, "Done"]);
    const edits = [
      (messages) => [...messages, { role: "user", content: "A reminder" }],
      (messages) => messages,
      (messages) => messages.with(3, { ...messages[3], content: "Another result" }),
      (messages) => messages.slice(0, 4),
      (messages) => [{ role: "system", content: "Be brief." }, ...messages],
    ];
    const histories = [];
    const edit = (request, next) => {
      histories.push(edits[histories.length](request.messages));
      return next({ ...request, messages: histories.at(-1) });
    };
    await agentOn(fake, { tools: { echo }, middleware: [{ model: edit }] }).run("Hello");
    const afresh = fakeProvider(edits.map(() => "Done"));
    for (const history of histories) await agentOn(afresh, { tools: { echo } }).run([], { history });
    expect(fake.requests.map(({ body }) => body)).toEqual(afresh.requests.map(({ body }) => body));
  });

  test("reads that wait together get the events in order", async () => {
    const events = agentOn(fakeProvider([{ text: ["a", "b"] }]))
      .stream("Hi")
      [Symbol.asyncIterator]();
    const read = await Promise.all(Array.from({ length: 8 }, () => events.next()));
    expect(read.map(({ value }) => value?.text ?? value?.type).join()).toBe("message,step,a,b,message,end,,");
  });

  test("no header is added that a browser's preflight would trip over", async () => {
    const fake = fakeProvider(["Hi"]);
    await agentOn(fake).run("Hello");
    const own = { anthropic: ["anthropic-version", "x-api-key"], gemini: ["x-goog-api-key"] }[protocol];
    expect(Object.keys(fake.requests[0].headers).sort()).toEqual(
      ["content-type", ...(own ?? ["authorization"])].sort(),
    );
  });

  test("a missing key is named before any request", async () => {
    const fake = fakeProvider([]);
    await expect(agentOn({ fetch: fake.fetch, apiKey: undefined }).run("Hi")).rejects.toMatchObject({ code: "config" });
    expect(fake.requests).toEqual([]);
  });
});
