import { agent } from "isolane";
import { memoryStore, session } from "isolane/session";
import { scriptedModel } from "isolane/testing";
import { afterEach, expect, test, vi } from "vitest";
import { anyTool, gate, halting, lines, opened, serve, until } from "./support.ts";

afterEach(() => {
  vi.useRealTimers();
  vi.unstubAllGlobals();
});

const sse = { headers: { "content-type": "text/event-stream" } };

/** Lets `count` events through, and then half of the next. */
function cutAfter(response: Response, count: number, how: "close" | "error") {
  const reader = response.body!.pipeThrough(new TextDecoderStream()).getReader();
  let text = "";
  const events = () => text.split(/(?<=\n\n)/).filter((block) => /^id.*\n\n$/s.test(block));
  const pull = async (controller: ReadableStreamDefaultController) => {
    if (text) return how === "close" ? controller.close() : controller.error(new TypeError("reset"));
    while (events().length <= count) text += (await reader.read()).value;
    void reader.cancel();
    const all = events();
    controller.enqueue(new TextEncoder().encode(all.slice(0, count).join("") + all[count]!.slice(0, -9)));
  };
  return new Response(new ReadableStream({ pull }, { highWaterMark: 0 }), sse);
}

function busyAgent() {
  const first = { reasoning: "Let me", text: "Lóok up", calls: ["x", "y"].map((name) => ({ id: name, name })) };
  const tools = { x: anyTool({ execute: () => "X" }), y: anyTool({ execute: () => "Y" }) };
  return { model: scriptedModel([first, "All done"]), tools };
}

const EVENTS = 18;

test.each(["close", "error"] as const)(
  "a stream that ends by %s after any event gives the same messages",
  async (how) => {
    const whole = serve(busyAgent());
    const body = { method: "POST", headers: { "content-type": "application/json" }, body: '{"input":"Go"}' };
    expect((await (await whole.fetch(`${whole.url}/a/runs`, body)).text()).match(/^id:/gm)).toHaveLength(EVENTS);
    const expected = lines({ messages: await whole.session().messages() });

    const cuts = Array.from({ length: EVENTS }, async (_, count) => {
      const server = serve(busyAgent());
      const fetch = async (url: string, init: RequestInit) => {
        const response = await server.fetch(url, init);
        return url.endsWith("runs") ? cutAfter(response, count, how) : response;
      };
      const page = server.open({ fetch });
      const done = await page.send("Go");
      expect(lines(done)).toEqual(expected);
      expect(done).toMatchObject({ status: "idle", error: undefined, unsent: [], end: { status: "completed" } });
      expect(done.messages).toEqual(await server.session().messages());
      expect(server.posts()).toHaveLength(1);
    });
    await Promise.all(cuts);
  },
);

test("a reply that is cut mid-text resumes from the last event seen", async () => {
  const { model, finish } = halting();
  const server = serve({ model });
  const fetch = async (url: string, init: RequestInit) => {
    const response = await server.fetch(url, init);
    return url.endsWith("runs") ? cutAfter(response, 3, "error") : response;
  };
  const page = server.open({ fetch });
  const sent = page.send("Hi");
  expect(lines(await until(page, ({ status }) => status === "reconnecting"))).toEqual(["Hi", "one "]);
  expect(lines(await until(page, (now) => lines(now)[1]?.includes("two")))).toEqual(["Hi", "one two "]);
  expect(server.requests.at(-1)!.headers.get("last-event-id")).toMatch(/:3:1$/);
  finish();
  expect((await sent).error).toBeUndefined();
});

test("reconnection backs off, then fails, and a later poll mends it", async () => {
  vi.useFakeTimers();
  const server = serve({ model: scriptedModel([]) });
  const tries: number[] = [];
  let down = true;
  const fetch = async (url: string, init: RequestInit) => {
    if (!down) return server.fetch(url, init);
    tries.push(Date.now());
    return new Response("<h1>Bad gateway</h1>", { status: 502 });
  };
  const page = server.open({ fetch });
  await vi.advanceTimersByTimeAsync(60_000);
  const gaps = tries.slice(1).map((at, n) => at - tries[n]!);
  expect(gaps).toHaveLength(7);
  for (const [n, gap] of gaps.entries()) expect(gap).toBeGreaterThanOrEqual(100 * 2 ** n - 1);
  expect(page.snapshot).toMatchObject({ status: "failed", error: { message: expect.stringContaining("HTTP 502") } });

  down = false;
  const unsubscribe = page.subscribe(() => {});
  await vi.advanceTimersByTimeAsync(3500);
  expect(page.snapshot).toMatchObject({ status: "idle", error: undefined });
  unsubscribe();
  expect(vi.getTimerCount()).toBe(0);
});

test("a send whose reply is lost is repeated under its key, and runs once", async () => {
  const model = scriptedModel(["Hello"]);
  const server = serve({ model });
  const fetch = async (url: string, init: RequestInit) => {
    const response = await server.fetch(url, init);
    if (url.endsWith("runs") && server.posts().length === 1) throw new TypeError("fetch failed");
    return response;
  };
  expect(lines(await server.open({ fetch }).send("Hi"))).toEqual(["Hi", "Hello"]);
  const [first, second] = server.posts().map(({ headers }) => headers.get("idempotency-key"));
  expect(second).toBe(first);
  expect(model.requests).toHaveLength(1);
});

test("an edit that is refused changes nothing, and keeps its input for retry()", async () => {
  let allowed = true;
  const authorize = (_: Request, { action }: any) => (allowed || action !== "send") && {};
  const server = serve({ model: scriptedModel(["1", "2"]) }, { authorize });
  const page = server.open();
  const { messages } = await page.send("Old");
  allowed = false;
  const failed = await page.edit(messages[0]!.id, "New");
  expect(failed).toMatchObject({ status: "failed", error: { code: "forbidden" }, messages });
  expect(lines({ messages: failed.unsent })).toEqual(["New"]);
  expect(server.posts()).toHaveLength(2);
  allowed = true;
  const done = await page.retry();
  expect(lines(done)).toEqual(["New", "2"]);
  expect(done).toMatchObject({ status: "idle", unsent: [] });
});

test("an approval that is refused waits again", async () => {
  const tools = { pay: anyTool({ needsApproval: true, execute() {} }) };
  const authorize = (_: Request, { action }: any) => action !== "answer" && {};
  const page = serve({ model: scriptedModel([{ calls: [{ id: "1", name: "pay" }] }]), tools }, { authorize }).open();
  await page.send("Go");
  expect(await page.approve("1")).toMatchObject({
    status: "paused",
    error: { code: "forbidden" },
    pending: [{ call: { id: "1" } }],
  });
});

test("an approved call that is running no longer shows its pending result", async () => {
  const tools = { pay: anyTool({ needsApproval: true, execute: () => new Promise(() => {}) }) };
  const page = serve({ model: scriptedModel([{ calls: [{ id: "1", name: "pay" }] }]), tools, abortGraceMs: 0 }).open();
  await page.send("Go");
  void page.approve("1");
  expect((await until(page, ({ calls }) => calls["1"].state === "running")).calls["1"].result).toBeUndefined();
  await page.stop();
});

test.each([[" "], [[7]], [null]])("the input %j gets the server's reason", async (input) => {
  const { error } = await serve({ model: scriptedModel([]) })
    .open()
    .send(input as any);
  expect(error).toMatchObject({ code: "bad-request", message: expect.stringMatching(/empty|A part must be/) });
});

test("a url that gives a web page is named as the fault", async () => {
  const fetch = async () => new Response("<!doctype html>", { headers: { "content-type": "text/html" } });
  const { error } = await until(opened({ url: "/wrong", id: "a", fetch }), ({ status }) => status === "failed");
  expect(error!.message).toMatch(/\/wrong\/a\/.*Check the url/);
});

test.each(["global", "given"])("a %s fetch is never called as a method", async (which) => {
  const server = serve({ model: scriptedModel(["Hello"]) });
  function strict(this: unknown, url: string, init: RequestInit) {
    if (this !== undefined) throw new TypeError("Illegal invocation");
    return server.fetch(url, init);
  }
  if (which === "global") vi.stubGlobal("fetch", strict);
  const page = server.open({ fetch: which === "given" ? strict : undefined });
  expect(lines(await page.send("Hi"))).toEqual(["Hi", "Hello"]);
});

test("streams that cannot be iterated, and that come a byte at a time, are read", async () => {
  const server = serve({ model: scriptedModel(["Héllo 🌍"]) });
  const fetch = async (url: string, init: RequestInit) => {
    const response = await server.fetch(url, init);
    // With no second reading of the messages, the text can only have come from the stream.
    if (url.endsWith("messages")) return server.posts().length > 0 ? new Promise(() => {}) : response;
    const bytes = new TransformStream({
      transform(chunk, controller) {
        for (const byte of chunk) controller.enqueue(Uint8Array.of(byte));
      },
    });
    const body = Object.assign(response.body!.pipeThrough(bytes), {
      [Symbol.asyncIterator]: undefined,
      values: undefined,
    });
    return { ok: true, status: 200, headers: response.headers, body };
  };
  const page = server.open({ fetch });
  void page.send("Hi");
  expect(lines(await until(page, ({ end }) => end))).toEqual(["Hi", "Héllo 🌍"]);
});

test("closing lets go of the stream, and the run goes on", async () => {
  const { model, finish } = halting();
  const server = serve({ model });
  const page = server.open();
  const sent = page.send("Hi");
  await until(page, (now) => lines(now)[1]);
  expect(server.streams).toBe(1);
  page.close();
  await sent;
  await expect.poll(() => server.streams).toBe(0);
  finish();
  await expect
    .poll(async () => lines({ messages: await server.session().messages() }))
    .toEqual(["Hi", "one two three"]);
});

test("a send is delivered even if its chat closes in the same tick", async () => {
  const server = serve({ model: scriptedModel(["Hello"]) });
  const page = server.open();
  const sent = page.send("Hi");
  page.close();
  await sent;
  await expect.poll(async () => lines({ messages: await server.session().messages() })).toEqual(["Hi", "Hello"]);
  expect(server.streams).toBe(0);
});

test("a chat on a session carries on the run that its last page left, with this page's app", async () => {
  const [before, after, started] = [memoryStore(), memoryStore(), gate()];
  const model = scriptedModel(({ messages }) =>
    messages.length > 1 ? "Done" : { calls: [{ id: "1", name: "work" }] },
  );
  const execute = (_: unknown, { app }: any) => app ?? new Promise(() => started.open());
  const assistant = agent({ model, tools: { work: anyTool({ execute, idempotent: true }) }, abortGraceMs: 1 });
  const dying = session(assistant, { store: before, id: "a" });
  void dying.run("Go");
  await started.opened;
  await after.append("a", 0, await before.read("a"));
  await dying.stop();

  const page = opened({ session: session(assistant, { store: after, id: "a" }), app: "from the page" });
  const done = await until(page, ({ end }) => end);
  expect(lines(done).slice(2)).toEqual(["1: ok", "Done"]);
  expect(done.calls[1]!.result!.content).toEqual([{ type: "text", text: "from the page" }]);
});
