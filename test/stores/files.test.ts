import { AgentError, agent, fallback, handoff, subagent, tool, toolResult } from "isolane";
import { pause, scopeOf } from "isolane/extension";
import { memoryFiles, memoryStore, readFile, session } from "isolane/session";
import { scriptedModel } from "isolane/testing";
import { describe, expect, test, vi } from "vitest";
import * as z from "zod";

const urlOf = (text) => `data:image/png;base64,${btoa(text)}`;
const image = (text) => ({ type: "file", mediaType: "image/png", name: text, url: urlOf(text) }) as const;
const filesIn = (messages) => messages.flatMap(({ content }) => content).filter(({ type }) => type === "file");
const sentUrls = (model) => filesIn(model.requests.at(-1).messages).map(({ url }) => url);
const textIn = (bytes) => bytes && new TextDecoder().decode(bytes);
const calls = (name, input = {}) => ({ calls: [{ id: name, name, input }] });
const does = (execute, more = {}) => tool({ input: z.object({}), execute, ...more });
const camera = (text = "photo") => does(() => toolResult({ content: [image(text)] }));
const down = () => Promise.reject(new Error("bucket down"));
const reference = expect.stringMatching(/^isolane:/);

function setup(script: any = () => "ok", options: any = {}, files: any = memoryFiles()) {
  const model = scriptedModel(script);
  const store = memoryStore();
  const assistant = agent({ model, retries: 0, ...options });
  const open = (id = "chat", more = {}) => session(assistant, { store, files, id, ...more });
  const log = async (id = "chat") => JSON.stringify(await store.read(id));
  return { model, store, files, open, log, chat: open() };
}

describe("the log, the events and the result hold a reference, and the model gets the bytes, for", () => {
  test("input", async () => {
    const { chat, model, log, store } = setup();
    const events: unknown[] = [];
    const { messages } = await chat.run(["look", image("cat")], { onEvent: (event) => events.push(event) });
    expect(filesIn(messages)).toEqual([{ ...image("cat"), url: reference }]);
    expect(await chat.messages()).toEqual(messages);
    expect(JSON.stringify(events) + (await log())).not.toContain("base64");
    expect(sentUrls(model)).toEqual([urlOf("cat")]);
    expect((await store.read("chat")).map(({ v }) => v)).toEqual([1, 2, 1, 1]);
  });

  test("a Blob, and a text that is not in base64", async () => {
    const { chat, model, log } = setup();
    await chat.run([new Blob(["cat"], { type: "image/png" }), { type: "file", url: "data:text/plain,a%20b" }]);
    expect(await log()).not.toContain("data:");
    expect(sentUrls(model)).toEqual([urlOf("cat"), `data:text/plain;base64,${btoa("a b")}`]);
  });

  test("a steer", async () => {
    const { chat, model, log, store } = setup();
    await chat.steer([image("cat")]);
    expect(await store.read("chat")).toMatchObject([{ type: "steer", v: 2 }]);
    await chat.run("and?");
    expect(await log()).not.toContain("base64");
    expect(sentUrls(model)).toEqual([urlOf("cat")]);
  });

  test("a tool's result", async () => {
    const { chat, model, log } = setup([calls("camera"), "ok"], { tools: { camera: camera() } });
    const events: unknown[] = [];
    const result = await chat.run("go", { onEvent: (event) => events.push(event) });
    expect(JSON.stringify([events, result]) + (await log())).not.toContain("base64");
    expect(sentUrls(model)).toEqual([urlOf("photo")]);
  });

  test("a background call's outcome", async () => {
    const tools = { camera: { ...camera(), background: true } };
    const { chat, model, log } = setup((_request, n) => (n === 0 ? calls("camera") : "ok"), { tools });
    await chat.run("go");
    await chat.idle();
    expect(await log()).not.toContain("base64");
    expect(sentUrls(model)).toEqual([urlOf("photo")]);
  });

  test("an answer's result", async () => {
    const { chat, model, log, store } = setup([calls("ask"), "ok"], { tools: { ask: does(undefined) } });
    await chat.run("go");
    await chat.resume([{ callId: "ask", result: toolResult({ content: [image("scan")] }) }]);
    expect(await log()).not.toContain("base64");
    expect((await store.read("chat")).findLast(({ type }) => type === "run")?.v).toBe(2);
    expect(sentUrls(model)).toEqual([urlOf("scan")]);
  });

  test("a model's reply", async () => {
    const generate = vi.fn(async (_request) => ({ content: [image("drawing")] }));
    const { chat, log } = setup([], { model: { id: "painter", generate } });
    expect(filesIn((await chat.run("draw")).messages)[0].url).toEqual(reference);
    await chat.run("again");
    expect(await log()).not.toContain("base64");
    expect(filesIn(generate.mock.calls[1][0].messages)).toEqual([image("drawing")]);
  });

  test("a child's input and results, across a pause", async () => {
    const inner = scriptedModel([calls("camera"), calls("pay"), "seen"]);
    const child = agent({
      model: inner,
      tools: { camera: camera(), pay: does(() => "paid", { needsApproval: true }) },
    });
    const execute = async (_input, ctx) => {
      const { status, text } = await scopeOf(ctx).runChild(child, [image("brief")]);
      return status === "paused" ? pause() : text;
    };
    const ask = does(execute, { resumable: true });
    const { open, log } = setup([calls("ask"), "ok"], { tools: { ask } });
    const paused = await open().run("go");
    await open().resume([{ callId: paused.pending[0].call.id, approved: true }]);
    expect(JSON.stringify(paused) + (await log())).not.toContain("base64");
    expect(sentUrls(inner)).toEqual([urlOf("brief"), urlOf("photo")]);
  });

  test("a fallback's second model, and the agent of a handoff", async () => {
    const second = scriptedModel(["ok"]);
    const broken = scriptedModel([new AgentError("provider", "down", { retryable: true })]);
    const toNext = handoff(agent({ model: fallback(broken, second), retries: 0 }), { description: "d" });
    const files = { ...memoryFiles(), maxRequestBytes: 3 };
    const { messages } = await setup([calls("toNext")], { tools: { toNext } }, files).chat.run([
      image("old"),
      image("new"),
    ]);
    expect(sentUrls(second)).toEqual([urlOf("new")]);
    expect(messages.at(-1)).toMatchObject({ omitted: [{ name: "old" }] });
  });

  test("an extension's own request", async () => {
    const judge = scriptedModel(["fine"]);
    const check = does(async (_input, ctx) => {
      await scopeOf(ctx).callModel({ model: judge, messages: ctx.messages.slice(0, 1) });
    });
    await setup([calls("check"), "ok"], { tools: { check } }).chat.run([image("cat")]);
    expect(sentUrls(judge)).toEqual([urlOf("cat")]);
  });
});

describe("a run hook", () => {
  test("that takes a file out of the input keeps it out of the store", async () => {
    const files = memoryFiles();
    const put = vi.spyOn(files, "put");
    const run = (messages, next) => next(messages.map((each) => ({ ...each, content: each.content.slice(1) })));
    const { chat, log } = setup(undefined, { middleware: [{ run }] }, files);
    await chat.run([image("secret"), image("cat")]);
    expect(put.mock.calls.map(([, , { bytes }]) => textIn(bytes))).toEqual(["cat"]);
    expect(await log()).not.toContain("base64");
  });

  test("that answers by itself stores references too", async () => {
    const run = async (messages) => ({ status: "completed", messages, newMessages: messages, usage: {}, pending: [] });
    const { chat } = setup(undefined, { middleware: [{ run }] });
    await chat.run([image("cat")]);
    expect(filesIn(await chat.messages())[0].url).toEqual(reference);
  });

  test("that tries again does not run a tool twice", async () => {
    const execute = vi.fn(() => "paid");
    const run = (messages, next) => next(messages).catch(() => next(messages));
    const script = [calls("pay"), new Error("down"), "ok"];
    const { chat } = setup(script, { middleware: [{ run }], tools: { pay: does(execute) } });
    const { messages } = await chat.run([image("cat")]);
    expect(messages.map(({ role }) => role)).toEqual(["user", "assistant", "tool", "assistant"]);
    expect(execute).toHaveBeenCalledOnce();
  });
});

describe("a request", () => {
  test("holds the newest files that fit, and its reply names the rest beside the adapter's own", async () => {
    const own = { messageId: "m", reason: "the adapter's" };
    const generate = vi.fn(async (_request) => ({ content: "ok", omitted: [own] }));
    const { chat } = setup([], { model: { id: "m", generate } }, { ...memoryFiles(), maxRequestBytes: 8 });
    for (const name of ["1st.", "2nd.", "far too large"]) await chat.run([image(name)]);
    const { messages } = await chat.run([image("last")]);
    const sent = generate.mock.calls[3][0].messages;
    expect(filesIn(sent)).toEqual([image("2nd."), image("last")]);
    const reason = "a request holds at most 8 bytes of files";
    expect(sent[0].content).toEqual([{ type: "text", text: `[file left out: 1st., as ${reason}]` }]);
    expect((messages.at(-1) as any).omitted).toEqual([
      { messageId: messages[0].id, name: "1st.", reason },
      { messageId: messages[4].id, name: "far too large", reason },
      own,
    ]);
  });

  test("holds at most 100 files", async () => {
    const { chat, model } = setup();
    const { messages } = await chat.run(Array.from({ length: 102 }, (_, n) => image(`${n}`)));
    expect(sentUrls(model)).toHaveLength(100);
    expect(messages.at(-1)).toMatchObject({ omitted: [{ name: "0" }, { name: "1" }] });
  });

  test("reads no file that the run's last request held, and sends the same message again", async () => {
    const { chat, model, files } = setup([calls("wait"), "ok"], { tools: { wait: does(() => "done") } });
    const get = vi.spyOn(files, "get");
    await chat.run([image("cat")]);
    expect(get).toHaveBeenCalledOnce();
    expect(model.requests[1].messages[0]).toBe(model.requests[0].messages[0]);
  });

  test("leaves out a file that is missing, and the conversation goes on", async () => {
    const { chat, files } = setup();
    await chat.run([image("cat")]);
    await files.delete("chat");
    const { status, messages } = await chat.run("and?");
    expect(status).toBe("completed");
    expect(messages.at(-1)).toMatchObject({ omitted: [{ name: "cat", reason: "it is missing from the file store" }] });
  });

  test("never shows a provider a reference, even in a session that lacks its files", async () => {
    const { chat, open, model } = setup();
    await chat.run([image("cat")]);
    const { messages } = await open("chat", { files: undefined }).run([image("dog")]);
    expect(sentUrls(model)).toEqual([urlOf("dog")]);
    expect(messages.at(-1)).toMatchObject({ omitted: [{ name: "cat", reason: expect.stringContaining("`files`") }] });
  });

  test("still holds the inline files of a log from before `files`, which stays as it is", async () => {
    const { chat, open, model } = setup(undefined, { middleware: [{ run: (messages, next) => next([...messages]) }] });
    await open("chat", { files: undefined }).run([image("old")]);
    await chat.run([image("new")]);
    expect(sentUrls(model)).toEqual([urlOf("old"), urlOf("new")]);
    expect(filesIn(await chat.messages()).map(({ url }) => url)).toEqual([urlOf("old"), reference]);
  });
});

describe("a reference", () => {
  test("can be sent again in its own conversation, after a rewind too", async () => {
    const { chat, model } = setup();
    const { messages } = await chat.run([image("cat")]);
    await chat.run((await chat.rewind(messages[0].id)).content);
    expect(sentUrls(model)).toEqual([urlOf("cat")]);
  });

  test("reads nothing in another conversation, nor when it is made up", async () => {
    const { chat, open, model } = setup();
    const [part] = filesIn((await chat.run([image("cat")])).messages);
    const madeUp = ["isolane:../chat/x", part.url.replace(/3$/, "1"), `${part.url}\n`].map((url) => ({ ...part, url }));
    for (const [where, parts] of [
      ["other", [part]],
      ["chat", madeUp],
    ] as const) {
      const { messages } = await open(where).run(parts);
      expect((messages.at(-1) as any).omitted).toHaveLength(parts.length);
      expect(sentUrls(model)).toHaveLength(where === "chat" ? 1 : 0);
      for (const each of parts) expect(await open(where).readFile(each)).toBeUndefined();
    }
  });

  test("is read by a tool with readFile, as is an inline file", async () => {
    const read = does(async (_input, ctx) => textIn(await readFile(ctx, filesIn(ctx.messages)[0])));
    for (const files of [memoryFiles(), undefined]) {
      const chat = setup([calls("read"), "ok"], { tools: { read } }).open("chat", { files });
      const { messages } = await chat.run([image("cat")]);
      expect(messages[2].content).toEqual([{ type: "text", text: "cat" }]);
      expect(textIn(await chat.readFile(filesIn(messages)[0]))).toBe("cat");
    }
  });
});

describe("fork and delete", () => {
  test("a fork keeps its files when the original is deleted", async () => {
    const { chat, model, log } = setup();
    const [part] = filesIn((await chat.run([image("cat")])).messages);
    const copy = await chat.fork("copy");
    await chat.delete();
    await chat.delete();
    expect([await log(), await chat.readFile(part)]).toEqual(["[]", undefined]);
    await copy.run("and?");
    expect(sentUrls(model)).toEqual([urlOf("cat")]);
  });

  test("a fork to an id that is in use gives it no file", async () => {
    const { chat, open } = setup();
    const [part] = filesIn((await chat.run([image("cat")])).messages);
    await open("other").run("hi");
    await expect(chat.fork("other")).rejects.toMatchObject({ code: "conflict" });
    expect(await open("other").readFile(part)).toBeUndefined();
  });

  test("a deletion that fails on the files keeps the log, and can be repeated", async () => {
    const { chat, files } = setup();
    await chat.run([image("cat")]);
    vi.spyOn(files, "delete").mockImplementationOnce(down);
    await expect(chat.delete()).rejects.toMatchObject({ code: "store" });
    expect(await chat.messages()).toHaveLength(2);
    await chat.delete();
    expect(await chat.messages()).toEqual([]);
  });

  test.each([
    ["input", [image("cat")]],
    ["a result", "go"],
  ])("a deletion waits for the file of %s that is on its way", async (_of, input) => {
    const order: string[] = [];
    let deleting: Promise<void> | undefined;
    const files = {
      ...memoryFiles(),
      async put() {
        deleting = chat.delete();
        await new Promise((resolve) => setTimeout(resolve, 20));
        order.push("put");
      },
      delete: async () => void order.push("delete"),
    };
    const { chat, log } = setup([calls("camera"), "ok"], { tools: { camera: camera() } }, files);
    await chat.run(input);
    await deleting;
    expect([order, await log()]).toEqual([["put", "delete"], "[]"]);
  });
});

describe("a file store that fails", () => {
  const failure = { code: "store", message: expect.stringMatching(/file store.*"chat".*bucket down/) };

  test.each([[[]], [[{ run: (messages, next) => next(messages) }]]])(
    "refuses input, and stores none of it",
    async (middleware) => {
      const { chat, model } = setup(undefined, { middleware }, { ...memoryFiles(), put: down });
      await expect(chat.run([image("cat")])).rejects.toMatchObject(failure);
      await expect(chat.steer([image("cat")])).rejects.toMatchObject(failure);
      expect([await chat.messages(), model.requests]).toEqual([[], []]);
    },
  );

  test("fails the run, and leaves a tool's file whole in the log", async () => {
    const tools = { camera: camera() };
    const { chat, model } = setup([calls("camera"), "ok"], { tools }, { ...memoryFiles(), put: down });
    await expect(chat.run("go")).rejects.toMatchObject(failure);
    expect((await chat.messages()).at(-1)).toMatchObject({ status: "ok", content: [image("photo")] });
    expect((await chat.carryOn())?.text).toBe("ok");
    expect(sentUrls(model)).toEqual([urlOf("photo")]);
  });

  test("in a child fails the top run", async () => {
    const child = agent({ model: scriptedModel([calls("camera"), "seen"]), tools: { camera: camera() } });
    const tools = { ask: subagent(child, { description: "d", input: z.object({}) }) };
    const { chat, log } = setup([calls("ask"), "ok"], { tools }, { ...memoryFiles(), put: down });
    await expect(chat.run("go")).rejects.toMatchObject(failure);
    expect(await log()).toContain(urlOf("photo"));
  });

  test("on a read fails the run, and does not pass the file off as missing", async () => {
    const { chat, files, model } = setup();
    vi.spyOn(files, "get").mockImplementationOnce(down);
    await expect(chat.run([image("cat")])).rejects.toMatchObject(failure);
    await chat.carryOn();
    expect(sentUrls(model)).toEqual([urlOf("cat")]);
  });

  test("by hanging does not hold up a stop, or lose the result", async () => {
    const put = () => new Promise(() => void chat.stop());
    const options = { tools: { camera: camera() }, abortGraceMs: 20 };
    const { chat } = setup([calls("camera")], options, { ...memoryFiles(), put });
    expect((await chat.run("go")).status).toBe("aborted");
    expect((await chat.messages()).at(-1)).toMatchObject({ status: "ok", content: [image("photo")] });
  });
});

test("`files` that is no file store is refused", () => {
  for (const files of [memoryStore(), { ...memoryFiles(), maxRequestBytes: "1" }]) {
    expect(() => setup(undefined, {}, files)).toThrow("a file store");
  }
});
