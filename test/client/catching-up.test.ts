import { agent, jsonSchema, tool } from "isolane";
import { chat } from "isolane/client";
import { handler } from "isolane/server";
import { memoryStore, session } from "isolane/session";
import { scriptedModel } from "isolane/testing";
import { expect, test, vi } from "vitest";
import { Transcript } from "../../src/client/transcript.ts";
import { fakeTime, lines, serve } from "./support.ts";

const ask = tool({ description: "Asks the user", input: jsonSchema({ type: "object" }) });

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
  fakeTime();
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

test("a result shows once when a recovery reuses a call id of a reply that was never stored", () => {
  const content = [{ type: "tool-call", id: "call_0", name: "look", input: {} }];
  const result = { id: "new.0", role: "tool", callId: "call_0", name: "look", status: "ok", content: [] };
  const transcript = new Transcript();
  for (const id of ["lost", "new"])
    transcript.take({ type: "message", message: { id, role: "assistant", content } as any });
  transcript.take({ type: "message", message: result as any });

  expect(statusesIn(transcript.read().messages)).toEqual(["ok"]);
});

test.each(["messages", "events"])(
  "a request for the %s that is never answered holds no send for ever",
  async (route) => {
    fakeTime();
    const server = serve({ model: scriptedModel(["Hello.", "Again."]) });
    await server.session().run("Hi");
    let unanswered: RequestInit | undefined;
    function fetch(url: string, init: RequestInit) {
      if (unanswered || !url.endsWith(route)) return server.fetch(url, init);
      unanswered = init;
      return new Promise(() => {});
    }
    const page = server.open({ fetch });

    void page.send("Still there?");
    await vi.advanceTimersByTimeAsync(70_000);

    expect(lines(page.snapshot)).toEqual(["Hi", "Hello.", "Still there?", "Again."]);
    expect(unanswered?.signal?.aborted).toBe(true);
  },
);
