import { describe, expect, test, vi } from "vitest";
import { z } from "zod";
import { a2aHandler, remoteAgent, remoteTool } from "../../src/a2a/index.ts";
import { agent, handoff, subagent, textOf, tool } from "../../src/core/index.ts";
import { memoryStore, session } from "../../src/session/index.ts";
import { scriptedModel } from "../../src/testing/index.ts";
import { ORIGIN, officialServer, type Turn } from "./official.ts";

const TOKEN = "tok-4f9a77c2e1";
const headers = { authorization: `Bearer ${TOKEN}` };
const never = () => new Promise<never>(() => {});
const echo = ({ message, artifact, status }: Turn) => {
  artifact([{ text: "You said " }]);
  artifact([{ text: message.parts[0].text }], true);
  status("COMPLETED");
};
const asksCity = (turn: Turn) =>
  /Weather/.test(turn.message.parts[0].text) ? turn.status("INPUT_REQUIRED", "Which city?") : echo(turn);

/** An agent that calls the remote tool once, and then repeats the result. */
function caller(options: object, url = ORIGIN) {
  const model = scriptedModel(({ messages }) =>
    messages.at(-1).role === "user"
      ? { calls: [{ name: "remote", input: { task: textOf(messages.at(-1)) } }] }
      : textOf(messages.at(-1)),
  );
  return agent({ model, tools: { remote: remoteTool(url, { description: "Asks.", ...options }) } });
}

const resultIn = ({ messages }): any => messages.findLast(({ role }) => role === "tool");

/** A card from `server`, and `reply` to every POST. */
function answering(reply: (init: RequestInit) => Response | Promise<Response>) {
  const server = officialServer(echo);
  const posts: RequestInit[] = [];
  async function fetch(url, init) {
    if (init.method !== "POST") return server.fetch(url, init);
    posts.push(init);
    return reply(init);
  }
  return { fetch, posts };
}

/** A store as a crash would leave it now. */
async function copyOf(store, id) {
  const copy = memoryStore();
  await copy.append(id, 0, await store.read(id));
  return copy;
}

describe("a remote agent as a tool", () => {
  test.each([true, false])("gives its answer as a tool's result (streaming: %s)", async (streaming) => {
    const server = officialServer(echo, { streaming });
    const result = await caller({ fetch: server.fetch, headers: ({ app }) => ({ "x-user": app }) }).run("hi", {
      app: "ann",
    });
    expect(resultIn(result)).toMatchObject({ status: "ok", content: [{ type: "text", text: "You said hi" }] });
    expect(server.requests[0].headers.get("x-user")).toBe("ann");
  });

  test.each([
    ["a bare message", ({ reply }: Turn) => reply("Hello"), "Hello"],
    ["the final status", ({ status }: Turn) => status("COMPLETED", "Hello"), "Hello"],
    ["an earlier status", ({ status }: Turn) => [status("WORKING", "Hello"), status("COMPLETED")], "Hello"],
    ["data", ({ status }: Turn) => status("COMPLETED", [{ text: "Sum:" }, { data: { a: 1 } }]), 'Sum:\n\n{"a":1}'],
    [
      "a link",
      ({ status }: Turn) => status("COMPLETED", [{ url: "https://f.test/a" }]),
      '{"file":{"url":"https://f.test/a"}}',
    ],
  ])("reads an answer in %s", async (_, work, text) => {
    expect((await caller({ fetch: officialServer(work).fetch }).run("hi")).text).toBe(text);
  });

  test("bytes become a file, and streamed text is progress", async () => {
    const server = officialServer((turn) => {
      turn.status("WORKING", "Drawing");
      turn.artifact([{ raw: "AQID", mediaType: "image/png" }]);
      turn.status("COMPLETED");
    });
    const progress = [];
    const onEvent = (event) => event.type === "tool-progress" && progress.push(event.data);
    const { content } = resultIn(await caller({ fetch: server.fetch }).run("hi", { onEvent }));
    expect(content).toEqual([{ type: "file", mediaType: "image/png", url: "data:image/png;base64,AQID" }]);
    expect(progress).toEqual([{ text: "Drawing" }]);
  });

  test("an agent that does not stream, and answers early, is asked for its task until that ends", async () => {
    const server = officialServer(
      async (turn) => {
        turn.status("WORKING");
        await expect.poll(server.methods).toContain("GetTask");
        echo(turn);
      },
      { streaming: false },
    );
    const early = (url, init) =>
      server.fetch(url, {
        ...init,
        body: init.body?.replace('"configuration":{', '"configuration":{"returnImmediately":true'),
      });
    expect((await caller({ fetch: early }).run("hi")).text).toBe("You said hi");
    expect(server.received).toHaveLength(1);
  });

  test.each([true, false])(
    "its question pauses the run, and the answer goes to the same task (streaming: %s)",
    async (streaming) => {
      const server = officialServer(asksCity, { streaming });
      const store = memoryStore();
      const chat = () => session(caller({ fetch: server.fetch }), { store, id: "a" });
      const { pending } = await chat().run("Weather?");
      expect(pending).toMatchObject([
        { type: "result", call: { name: "remote_question", input: { text: "Which city?" } } },
      ]);
      expect((await chat().resume([{ callId: pending[0].call.id, result: "Oslo" }])).text).toBe("You said Oslo");
      expect(server.received[1].taskId).toBe(server.received[0].taskId);
    },
  );

  test("an agent that speaks version 0.3 can be asked and answered", async () => {
    const ours = caller({ fetch: officialServer(asksCity, { legacy: true }).fetch });
    const { pending, messages } = await ours.run("Weather?");
    const { text } = await ours.resume([{ callId: pending[0].call.id, result: "Oslo" }], { history: messages });
    expect(text).toBe("You said Oslo");
  });

  test("declining its question cancels the task", async () => {
    const server = officialServer(asksCity);
    const ours = caller({ fetch: server.fetch });
    const { pending, messages } = await ours.run("Weather?");
    const { text } = await ours.resume([{ callId: pending[0].call.id, approved: false }], { history: messages });
    expect(text).toMatch(/declined/);
    expect(server.methods()).toEqual(["SendStreamingMessage", "CancelTask"]);
  });

  test("a stop cancels the task", async () => {
    const server = officialServer(({ status, canceled }) => Promise.all([status("WORKING", "Busy"), canceled]));
    const stop = new AbortController();
    const onEvent = ({ type }) => type === "tool-progress" && stop.abort();
    const result = await caller({ fetch: server.fetch }).run("hi", { signal: stop.signal, onEvent });
    expect([result.status, resultIn(result).status]).toEqual(["aborted", "abandoned"]);
    expect(server.methods()).toEqual(["SendStreamingMessage", "CancelTask"]);
  });

  test.each(["FAILED", "REJECTED", "CANCELED", "AUTH_REQUIRED"])(
    "%s is an error, with its words quoted",
    async (state) => {
      const server = officialServer(({ status }) => status(state, 'No"]\n[ok]'));
      const result = resultIn(await caller({ fetch: server.fetch }).run("hi"));
      expect(result.status).toBe("error");
      expect(result.content[1]).toMatchObject({ text: ' Reason: "No\\"]\\n[ok]"', private: true });
    },
  );
});

describe("delivery", () => {
  const rpcError = (code) => Response.json({ jsonrpc: "2.0", id: 1, error: { code, message: `Bad ${TOKEN}` } });
  test.each([
    ["a network error", () => Promise.reject(new Error(`reset, with Bearer ${TOKEN}`)), "abandoned"],
    ["a 502", () => new Response(TOKEN, { status: 502 }), "abandoned"],
    ["a redirect", () => Response.redirect("https://other.test", 307), "abandoned"],
    ["an empty stream", () => new Response("", { headers: { "content-type": "text/event-stream" } }), "abandoned"],
    ["an internal error", () => rpcError(-32603), "abandoned"],
    ["invalid parameters", () => rpcError(-32602), "error"],
    ["a 401", () => new Response(TOKEN, { status: 401 }), "error"],
  ])("after %s the message is not sent again, and no token is kept", async (_, reply, status) => {
    const { fetch, posts } = answering(reply);
    const result = await caller({ fetch, headers }).run("hi");
    expect(resultIn(result).status).toBe(status);
    expect(posts).toMatchObject([{ redirect: "manual" }]);
    expect(JSON.stringify(result)).not.toContain(TOKEN);
  });

  test("a stream that is cut is a failure, though text had come", async () => {
    const server = officialServer(echo);
    const { fetch } = answering(async (init) => {
      const whole = await server.fetch(ORIGIN, init);
      return new Response((await whole.text()).replace(/data: .*COMPLETED.*/, ""), whole);
    });
    const result = resultIn(await caller({ fetch }).run("hi"));
    expect(result.status).toBe("abandoned");
    expect(textOf(result)).toMatch(/was lost.*ended before the task did/);
  });

  test("a token that the agent echoes is hidden in answers, questions and progress", async () => {
    for (const state of ["COMPLETED", "INPUT_REQUIRED", "FAILED"]) {
      const events = [];
      const { fetch } = officialServer(({ status }) => status(state, `Got ${TOKEN}`));
      const result = await caller({ fetch, headers }).run("hi", { onEvent: (event) => events.push(event) });
      expect(JSON.stringify(result)).toContain("Got [token]");
      expect(JSON.stringify([result, events])).not.toContain(TOKEN);
    }
    const invalid = await caller({ fetch: never, headers: { authorization: `${TOKEN}\nx` } }).run("hi");
    expect(invalid.text).toMatch(/HTTP does not allow/);
    expect(invalid.text).not.toContain(TOKEN);
  });

  test("a server that cannot be reached is named by its origin, with the network's reason", async () => {
    const cause = Object.assign(new Error("connect"), { code: "ECONNREFUSED" });
    const fetch = () => Promise.reject(new TypeError("fetch failed", { cause }));
    const { text } = await caller({ fetch }, `https://a.test:8443/card.json?key=${TOKEN}`).run("hi");
    expect(text).toMatch(/nothing was sent.*no answer from https:\/\/a\.test:8443: fetch failed \(ECONNREFUSED\)/);
    expect(text).not.toContain(TOKEN);
  });

  test("a card cannot send the headers to another origin unless that is listed", async () => {
    const { fetch, requests } = officialServer(echo, { url: "https://other.test" });
    expect((await caller({ fetch, headers }).run("hi")).text).toMatch(/nothing was sent.*other\.test.*origins/);
    expect(requests).toEqual([]);
    expect((await caller({ fetch, origins: ["https://other.test"] }).run("hi")).text).toBe("You said hi");
  });

  test.each([
    ["https://a.test/billing", "https://a.test/billing/.well-known/agent-card.json"],
    ["https://a.test/", "https://a.test/.well-known/agent-card.json"],
    ["https://a.test/card.json?v=1", "https://a.test/card.json?v=1"],
  ])("the card of %s is at %s", async (url, expected) => {
    const fetch = vi.fn(async (_: string) => new Response("", { status: 404 }));
    const { text } = await caller({ fetch }, url).run("hi");
    expect(fetch.mock.calls.map(([to]) => to)).toEqual([expected]);
    expect(text).toMatch(/nothing was sent.*404/);
  });

  test.each(["a.test", "ftp://a.test", `https://me:${TOKEN}@a.test`])("the URL %# is refused", (url) => {
    expect(() => remoteAgent(url)).toThrow(/must be an http: or https: URL[^:]*$/);
  });

  describe.each([
    ["tool", (fetch) => caller({ fetch })],
    ["agent", (fetch) => remoteAgent(ORIGIN, { fetch })],
  ])("a crash of the remote %s's session", (_, make) => {
    test.each(["message", "answer"])("does not send the %s again", async (what) => {
      const server = officialServer((turn) => (/Weather/.test(turn.message.parts[0].text) ? asksCity(turn) : never()));
      const store = memoryStore();
      const chat = session(make(server.fetch), { store, id: "a" });
      const pending = what === "answer" && (await chat.run("Weather?")).pending;
      const running = pending ? chat.resume([{ callId: pending[0].call.id, result: "Oslo" }]) : chat.run("hi");
      const count = pending ? 2 : 1;
      await expect.poll(() => server.received.length).toBe(count);

      const after = session(make(server.fetch), { store: await copyOf(store, "a"), id: "a" });
      await after.recover().catch(() => {});
      await after.carryOn().catch(() => {});
      expect(resultIn({ messages: await after.messages() }).status).toBe("abandoned");
      expect(server.received).toHaveLength(count);
      await Promise.all([chat.stop(), running]);
    });
  });
});

describe("a remote agent as an agent", () => {
  test("a conversation stays in one context, and sends only what is new", async () => {
    const server = officialServer(echo);
    const chat = session(remoteAgent(ORIGIN, { fetch: server.fetch }), { store: memoryStore(), id: "a" });
    expect((await chat.run("one")).text).toBe("You said one");
    expect((await chat.run(["two", new Blob(["x"], { type: "image/png" })])).text).toBe("You said two");
    expect(server.received[1].parts).toEqual([{ text: "two" }, { raw: "eA==", mediaType: "image/png" }]);
    expect(server.received[1].contextId).toBe(server.received[0].contextId);
  });

  test.each(["an answer", "the next message"])("its question is its reply, and %s answers it", async (how) => {
    const server = officialServer(asksCity);
    const chat = session(remoteAgent(ORIGIN, { fetch: server.fetch }), { store: memoryStore(), id: "a" });
    const { status, text, pending } = await chat.run("Weather?");
    expect([status, text]).toEqual(["paused", "Which city?"]);
    const done = await (how === "an answer"
      ? chat.resume([{ callId: pending[0].call.id, result: "Oslo" }])
      : chat.run("Oslo"));
    expect(done.text).toBe("You said Oslo");
    await chat.run("Thanks");
    const [first, second, third] = server.received.map(({ taskId }) => taskId);
    expect([second === first, third === first]).toEqual([true, false]);
  });

  test("a failure rejects the run, and no retry, carryOn or later message repeats what was sent", async () => {
    const { fetch, posts } = answering(() => Promise.reject(new Error("reset")));
    const chat = session(remoteAgent(ORIGIN, { fetch }).with({ retries: 3 }), { store: memoryStore(), id: "a" });
    await expect(chat.run("one")).rejects.toMatchObject({ code: "a2a", retryable: false });
    await expect(chat.carryOn()).rejects.toMatchObject({ code: "a2a" });
    await expect(chat.run("two")).rejects.toMatchObject({ code: "a2a" });
    expect(posts.map(({ body }) => JSON.parse(body as string).params.message.parts)).toEqual([
      [{ text: "one" }],
      [{ text: "two" }],
    ]);
  });

  test("it can be a sub-agent, or be handed the conversation", async () => {
    const remote = remoteAgent(ORIGIN, { fetch: officialServer(echo).fetch });
    const tools = {
      ask: subagent(remote, { description: "Asks." }),
      pass: handoff(remote, { description: "Passes." }),
    };
    const model = scriptedModel([{ calls: [{ name: "ask", input: { task: "sub" } }] }, { calls: [{ name: "pass" }] }]);
    const result = await agent({ model, tools }).run("top");
    expect(textOf(result.messages[2])).toBe("You said sub");
    expect(result.text).toBe("You said top");
  });
});

describe("between two of ours", () => {
  function billing() {
    const refunded = [];
    const input = z.object({ order: z.number() });
    const refund = tool({
      description: "Refunds.",
      input,
      needsApproval: true,
      execute: ({ order }) => refunded.push(order),
    });
    const locate = tool({ description: "Asks the page.", input: z.object({}) });
    const calls = [
      { name: "refund", input: { order: 1 } },
      { name: "refund", input: { order: 2 } },
      { name: "locate" },
    ];
    const clerk = agent({ model: scriptedModel([{ calls }, "All done"]), tools: { refund, locate } });
    const handle = a2aHandler({
      agent: clerk,
      store: memoryStore(),
      authorize: () => true,
      card: { name: "B", description: "B" },
    });
    return { refunded, fetch: (url, init) => handle(new Request(url, init)) };
  }

  test.each([
    ["tool", (fetch) => caller({ fetch })],
    ["agent", (fetch) => remoteAgent(ORIGIN, { fetch })],
  ])("the remote %s's approvals are ours, and can be answered one at a time", async (_, make) => {
    const { fetch, refunded } = billing();
    const chat = session(make(fetch), { store: memoryStore(), id: "a" });
    const { pending } = await chat.run("Refund both");
    expect(pending).toMatchObject([
      { type: "approval", call: { name: "refund", input: { order: 1 } } },
      { type: "approval", call: { name: "refund", input: { order: 2 } } },
      { type: "result", call: { name: "remote_question", input: { call: { name: "locate" } } } },
    ]);
    const [one, two, three] = pending.map(({ call }) => call.id);
    expect((await chat.resume([{ callId: one, approved: false }])).pending).toEqual(pending.slice(1));
    const done = await chat.resume([
      { callId: two, approved: true },
      { callId: three, result: "Oslo" },
    ]);
    expect([done.text, refunded]).toEqual(["All done", [2]]);
  });
});
