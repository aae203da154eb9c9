import { HttpAgent } from "@ag-ui/client";
import { DefaultChatTransport, readUIMessageStream } from "ai";
import { afterAll, beforeAll, expect, test } from "vitest";
import { eventsOf, listen, messagesIn, outline } from "../../server/kit.ts";
import { patiently, type Rig, type Server } from "./rig.ts";

/** What holds on every platform, over real connections. */
export function servesConversations({ desk }: Rig, start: () => Promise<Server>) {
  let server: Server;
  beforeAll(async () => {
    server = await start();
  });
  afterAll(() => server?.kill());

  function fresh() {
    const id = crypto.randomUUID();
    return { id, chat: server.at(id) };
  }

  test("a run outlives a dropped connection, and is resumed with nothing lost", async () => {
    const { id, chat } = fresh();
    const first = listen(await chat.send("work"));
    const before = await first.until("tool-start");
    await first.drop();
    const rest = eventsOf(await chat.follow(before.at(-1).sseId));
    await desk.release(id);
    const events = [...before, ...(await rest)];
    expect(events.flatMap((event) => (event.type === "text" ? event.text : []))).toEqual(["Heard ", "done"]);
    expect(await chat.standing()).toEqual({ messages: messagesIn(events), pending: [], running: false });
    expect(desk.of(id).map(({ caller }) => caller)).toEqual(["ann"]);
  });

  test("stop aborts the tool, and the queued send runs next", async () => {
    const { id, chat } = fresh();
    const first = eventsOf(await chat.send("work"));
    const visit = await desk.arrival(id);
    const second = eventsOf(await chat.send("next"));
    expect(await chat.stop()).toEqual({ stopped: true });
    expect([(await first).at(-1).status, (await second).at(-1).status]).toEqual(["aborted", "completed"]);
    await expect.poll(() => visit.left, patiently).toBe(true);
    const { messages } = await chat.standing();
    expect(outline(messages).slice(2)).toEqual(["tool: abandoned", "user: next", "assistant: Heard next"]);
  });

  test("of approvals at once one wins, and sends with one key share a run", async () => {
    const { id, chat } = fresh();
    const [first, second] = await Promise.all([1, 2].map(() => eventsOf(chat.send("pay", { "idempotency-key": "k" }))));
    expect(second).toEqual(first);
    const answer = { callId: first!.at(-1).pending[0].call.id, approved: true };
    const replies = await Promise.all([1, 2, 3].map(() => chat.answer(answer)));
    expect(replies.map(({ status }) => status).sort()).toEqual([200, 409, 409]);
    await desk.release(id);
    await Promise.all(replies.map((reply) => reply.text()));
    expect([desk.of(id).length, (await chat.standing()).messages.length]).toEqual([1, 4]);
  });

  test("deleting mid-run ends the stream and empties the conversation", async () => {
    const { id, chat } = fresh();
    const events = eventsOf(await chat.send("work"));
    await desk.arrival(id);
    expect(await (await chat.call("DELETE", "")).json()).toEqual({ ok: true });
    expect((await events).at(-1).status).toBe("aborted");
    expect((await chat.standing()).messages).toEqual([]);
    expect((await eventsOf(chat.send("hi"))).at(-1).status).toBe("completed");
  });

  test("the AG-UI client and the AI SDK's transport share a conversation", async () => {
    const { id, chat } = fresh();
    const headers = { "x-user": "ann" };
    const client = new HttpAgent({ url: `${server.url}/api/${id}/ag-ui`, headers });
    client.addMessage({ id: "1", role: "user", content: "work" });
    await Promise.all([client.runAgent(), desk.release(id)]);
    expect(client.messages.at(-1)!.content).toBe("Heard done");

    const stream = await new DefaultChatTransport({ api: `${server.url}/api/${id}/ai-sdk`, headers }).sendMessages({
      chatId: id,
      trigger: "submit-message",
      messageId: undefined,
      abortSignal: undefined,
      messages: [{ id: "2", role: "user", parts: [{ type: "text", text: "thanks" }] }],
    });
    let reply;
    for await (reply of readUIMessageStream({ stream, terminateOnError: true }));
    expect(reply!.parts.at(-1)).toMatchObject({ text: "Heard thanks", state: "done" });
    expect((await chat.standing()).messages).toHaveLength(6);
  });

  test("strangers and bad requests are refused", async () => {
    const { id, chat } = fresh();
    expect((await fetch(`${server.url}/api/${id}/messages`)).status).toBe(403);
    expect((await chat.call("POST", "/runs", {})).status).toBe(400);
    expect((await chat.send("x".repeat(100_000))).status).toBe(413);
  });

  test("the server has logged no error", () => expect(server.log()).toBe(""));
}
