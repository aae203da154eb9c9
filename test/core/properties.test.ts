import fc from "fast-check";
import { agent, repair, textOf } from "isolane";
import { openaiChat } from "isolane/openai";
import { fakeProvider } from "isolane/testing";
import { expect, test, vi } from "vitest";
import { act, expectSendable, finish, never, onFakeClock, pass, resultsOf, viaJson, wired } from "./kit.ts";

onFakeClock();
vi.setConfig({ testTimeout: 180_000 });

const wait = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

test("1,000 interleaved runs on one agent and one model see only what is their own", async () => {
  const markersIn = (value) => [...new Set(JSON.stringify(value).match(/mark_\d+_/g))];
  const fake = fakeProvider(async ({ messages, tools, headers }, index) => {
    await wait((index * 7) % 13);
    return messages.at(-1).role === "tool" ? headers["x-run"] : { calls: tools.map((name) => ({ name })) };
  });
  const model = openaiChat("gpt-4.1", { fetch: fake.fetch, apiKey: async ({ app }) => `key-${app.marker}` });
  const shared = act((_, { app, emit, messages }) =>
    wait(app.at % 11).then(() => emit(app.marker) ?? messages.map(textOf)),
  );
  const bot = agent({ model, tools: { shared } });

  const runs = Array.from({ length: 1000 }, async (_, at) => {
    const [marker, events] = [`mark_${at}_`, []];
    const result = await bot.run(marker, {
      instructions: marker,
      headers: { "x-run": marker },
      tools: { [marker]: act((_, { app }) => app.marker) },
      app: { marker, at },
      onEvent: (event) => events.push(event),
    });
    return { marker, events, result };
  });
  await pass(100);

  for (const { marker, events, result } of await Promise.all(runs)) {
    expect([result.text, markersIn([events, result]), resultsOf(result).map(markersIn)]).toEqual([
      marker,
      [marker],
      [[marker], [marker]],
    ]);
  }
  expect(fake.requests).toHaveLength(2000);
  expect(fake.requests.slice(0, 1000).every(({ messages }) => messages.length === 2)).toBe(true);
  for (const { headers, body, messages, tools } of fake.requests) {
    const marker = headers["x-run"];
    expect([markersIn([headers, body]), headers.authorization, messages[0].text, tools]).toEqual([
      [marker],
      `Bearer key-${marker}`,
      marker,
      ["shared", marker],
    ]);
  }
});

test("stops, timeouts, throws and cut streams at random points always leave a history that can be sent", async () => {
  const sometimes = (arbitrary) => fc.oneof({ weight: 2, arbitrary: fc.constant(undefined) }, arbitrary);
  const call = fc.record({
    id: fc.constantFrom("a", "b", undefined),
    name: fc.constantFrom("quick", "slow", "throws", "hangs", "alone", "gated", "unknown"),
    arguments: fc.constantFrom("{}", "{}", "{}", '{"a":'),
  });
  const fault = fc.oneof(
    ...["cutAfter", "stallAfter", "errorAfter"].map((key) => fc.record({ [key]: fc.nat(6) })),
    fc.constantFrom(
      { networkError: true },
      { error: { status: 500 } },
      { error: { status: 400 } },
      { finish: "length" },
      { finish: "refusal" },
    ),
  );
  const turn = fc
    .tuple(fc.array(call, { maxLength: 4 }), sometimes(fault))
    .map(([calls, fault]) => ({ text: ["a ", "b"], calls, ...fault }));
  const plan = fc.record({
    turns: fc.array(turn, { minLength: 1, maxLength: 4 }),
    stopAtEvent: sometimes(fc.nat(25)),
    stopAtMs: sometimes(fc.nat(60)),
    throwAtEvent: sometimes(fc.nat(50)),
    concurrency: fc.integer({ min: 1, max: 3 }),
    retries: fc.nat(1),
  });
  const seen = new Set();

  const property = fc.asyncProperty(plan, async ({ turns, stopAtEvent, stopAtMs, throwAtEvent, ...options }) => {
    const stop = new AbortController();
    const [ran, afterStop, told] = [[], [], []];
    const timers = [];
    const takes = (ms) => new Promise((resolve) => timers.push(setTimeout(resolve, ms)));
    const noting = (execute, more?) =>
      act((_, { callId }) => {
        (stop.signal.aborted ? afterStop : ran).push(callId);
        return execute();
      }, more);
    const tools = {
      quick: noting(() => "ok"),
      slow: noting(() => takes(15)),
      throws: noting(() => Promise.reject(new Error("no"))),
      hangs: noting(never),
      alone: noting(() => takes(5), { exclusive: true }),
      gated: noting(() => "ok", { needsApproval: true }),
    };
    const script = (_, at) => (stop.signal.aborted && afterStop.push("request")) || (turns[at] ?? "done");
    const { bot, fake } = wired(script, {
      ...options,
      tools,
      toolTimeoutMs: 40,
      idleTimeoutMs: 30,
      abortGraceMs: 10,
      maxSteps: 3,
    });
    let count = 0;
    const onEvent = (event) => {
      if (event.message) told.push(event.message);
      if (count === stopAtEvent) stop.abort();
      if (count++ === throwAtEvent) throw new Error("listener");
    };
    if (stopAtMs !== undefined) takes(stopAtMs).then(() => stop.abort());
    const result = await finish(bot.run("go", { signal: stop.signal, onEvent }).catch((error) => error.result));
    timers.forEach(clearTimeout);

    expect([fake.refusals, fake.open, vi.getTimerCount(), afterStop]).toEqual([[], 0, 0, []]);
    expect(new Set(told)).toEqual(new Set(result.messages));
    const timed = resultsOf(result).filter(({ durationMs }) => durationMs !== undefined);
    expect(ran.sort()).toEqual(timed.map(({ callId }) => callId).sort());
    await expectSendable(result);
    for (const { status } of [result, ...resultsOf(result)]) seen.add(status);
  });
  await fc.assert(property, { seed: 2, numRuns: 400 });
  expect([...seen].sort().join(" ")).toBe(
    "abandoned aborted completed error failed interrupted limit ok paused pending refused timeout",
  );
});

test("repair gives a valid history, drops nothing that was said, and changes nothing the second time", async () => {
  const id = fc.constantFrom("a", "b", "a_2", "call_1", "");
  const text = fc.string({ minLength: 1 }).map((text) => ({ type: "text", text }));
  const call = fc.record({
    type: fc.constant("tool-call"),
    id,
    name: fc.constantFrom("x", "y"),
    input: fc.record({ n: fc.nat() }),
  });
  const message = fc.oneof(
    fc.record({ role: fc.constantFrom("user", "system"), content: fc.tuple(text) }),
    fc.record({ role: fc.constant("assistant"), content: fc.array(fc.oneof(text, call), { maxLength: 4 }) }),
    fc.record({
      role: fc.constant("tool"),
      callId: id,
      status: fc.constantFrom("ok", "error", "pending"),
      content: fc.string(),
    }),
  );
  const said = (messages) =>
    viaJson(
      messages
        .filter(({ role }) => role !== "tool")
        .map(({ role, content }) => [role, content.map(({ id, ...part }) => part)]),
    );

  const property = fc.asyncProperty(fc.array(message, { maxLength: 10 }), async (history) => {
    const messages = repair(history);
    const callIds = resultsOf({ messages }).map(({ callId }) => callId);
    expect(said(messages)).toEqual(said(history));
    expect(new Set(["", ...callIds]).size).toBe(callIds.length + 1);
    expect(repair(messages).every((again, at) => again === messages[at])).toBe(true);
    expect(repair(viaJson(messages))).toEqual(messages);
    await expectSendable({ messages });
  });
  await fc.assert(property, { seed: 2, numRuns: 300 });
});

test("repair puts results beside their calls, keeps the last of several, and leaves out orphans", () => {
  const result = (callId, content) => ({ role: "tool", callId, content });
  const reply = { role: "assistant", content: ["a", "b"].map((id) => ({ type: "tool-call", id, name: "x" })) };
  const history = [
    result("b", "early"),
    reply,
    result("a", "old"),
    { role: "user", content: "hi" },
    result("a", "new"),
    result("gone", "orphan"),
  ];
  expect(repair(history).map(textOf)).toEqual(["", "new", "early", "hi"]);
});
