import fc from "fast-check";
import { agent, fallback, tool } from "isolane";
import { fakeProvider } from "isolane/testing";
import { describe, expect, test } from "vitest";
import * as z from "zod";
import { adapters, echo, file, protocols, viaJson } from "./support.ts";

const pairs = protocols.flatMap((from) => protocols.map((to) => [from, to]));
const say = (say) => ({ name: "echo", input: { say } });
const broken = tool({ description: "Fails", input: z.object({}), execute: () => Promise.reject(new Error("Broken")) });
const textsOf = ({ messages }, role) => messages.flatMap((message) => (message.role === role ? message.text : []));

/** Aborts the run from inside, while it is itself still running. */
function stoppable() {
  const stop = new AbortController();
  const halt = tool({ description: "Stops", input: z.object({}), execute: () => new Promise(() => stop.abort()) });
  return { stop, options: { tools: { echo, broken, halt }, signal: stop.signal, concurrency: 1, abortGraceMs: 0 } };
}

test.each(pairs)("a conversation moves from %s to %s and back", async (from, to) => {
  const fake = fakeProvider([
    { reasoning: "Three at once.", text: "Looking.", calls: [say("one"), { name: "broken" }, say("two")] },
    { reasoning: "More.", calls: [say("three"), { name: "halt" }, say("never")] },
    { reasoning: "So.", text: [..."Half an answer"], stallAfter: 14 },
    { reasoning: "Again.", calls: [say("four")] },
    "Moved",
    "Back",
  ]);
  const run = (protocol, input, before, options) =>
    agent({ model: adapters[protocol](fake), retries: 0, settings: { reasoning: "low" } }).run(input, {
      ...options,
      history: viaJson(before?.messages ?? []),
    });

  const first = await run(from, "Start", undefined, stoppable().options);
  const { stop, options } = stoppable();
  const second = await run(from, [], first, { ...options, onEvent: ({ type }) => type === "text" && stop.abort() });
  const third = await run(to, "Go on", second, stoppable().options);
  const fourth = await run(from, "And again", third, stoppable().options);

  expect(fake.refusals).toEqual([]);
  expect([first.status, second.status, third.text, fourth.text]).toEqual(["aborted", "aborted", "Moved", "Back"]);
  const results = fourth.messages.filter(({ role }) => role === "tool");
  expect(results.map(({ status }) => status)).toEqual(["ok", "error", "ok", "ok", "abandoned", "interrupted", "ok"]);
  const texts = results.map(({ content }) => content[0].text);
  for (const request of fake.requests.slice(-2)) {
    expect(textsOf(request, "tool")).toEqual(texts);
    expect(textsOf(request, "assistant").join("")).toContain(`Looking.${second.text}`);
  }
});

test.each(pairs)("a run that loses %s in the middle of a turn is finished by %s", async (from, to) => {
  const down = fakeProvider([{ reasoning: "Hm", calls: [say("one"), say("two")] }, { error: { status: 503 } }]);
  const up = fakeProvider([{ reasoning: "Ah", calls: [say("three")] }, "Done"]);
  const model = fallback(adapters[from](down), adapters[to](up));
  expect((await agent({ model, tools: { echo } }).run("Start")).text).toBe("Done");
  expect([...down.refusals, ...up.refusals]).toEqual([]);
  expect(textsOf(up.requests[1], "tool")).toEqual(["one", "two", "three"]);
});

describe("seeded random histories", () => {
  const text = fc.constantFrom("", " ", "\n\n", "Hello", "é😀", "half \ud83d", '"\\');
  const id = fc.constantFrom("", "a", "a", "functions.read:0", "functions_read_0", "x".repeat(200), "é");
  const name = fc.constantFrom("echo", "broken", "", "no such.tool", "9".repeat(300));
  const files = fc.constantFrom(
    ...["image/png", "application/pdf", "audio/wav", "image/svg+xml"].map((type) => file(type)),
    { type: "file", url: "https://a.test/a.png" },
    { type: "file", url: "https://a.test/a.pdf" },
  );
  const plain = fc.array(fc.oneof(text, files), { maxLength: 3 });
  const native = fc.constantFrom(undefined, { origin: "elsewhere", data: { signature: "foreign" } });
  const part = fc.oneof(
    text,
    files,
    fc.record({ type: fc.constantFrom("reasoning", "provider", "source"), text, native }),
    fc.record({ type: fc.constant("tool-call"), id, name, input: fc.constantFrom({}, { say: "x" }, "{", [1]), native }),
  );
  const status = fc.constantFrom("ok", "error", "timeout", "denied", "abandoned", "interrupted");
  const message = fc.oneof(
    fc.record({ role: fc.constantFrom("user", "system"), content: plain }),
    fc.record({ role: fc.constant("assistant"), content: fc.array(part, { maxLength: 4 }) }),
    fc.record({ role: fc.constant("tool"), callId: id, status, content: plain }),
  );

  test.each(protocols)("whatever their shape, %s takes them, with every result", async (protocol) => {
    const property = fc.asyncProperty(fc.array(message, { minLength: 1, maxLength: 8 }), async (history) => {
      fc.pre(history.some(({ role }) => role !== "tool"));
      const fake = fakeProvider(["Fine"]);
      const { messages } = await agent({ model: adapters[protocol](fake), tools: { echo } }).run(history);
      expect(fake.refusals).toEqual([]);
      expect(textsOf(fake.requests[0], "tool")).toHaveLength(messages.filter(({ role }) => role === "tool").length);
    });
    await fc.assert(property, { seed: 3, numRuns: 200 });
  });

  const call = fc.record({
    id: fc.constantFrom(undefined, "same"),
    name: fc.constantFrom("echo", "broken", "halt", "unknown"),
  });
  const turn = fc.record(
    {
      reasoning: fc.constantFrom("", "Hm"),
      text: fc.constantFrom("", "\n", "Hello"),
      calls: fc.array(call, { maxLength: 3 }),
      finish: fc.constantFrom(undefined, undefined, "length", "refusal"),
      cutAfter: fc.constantFrom(undefined, undefined, undefined, 1, 4),
    },
    { requiredKeys: [] },
  );
  const leg = fc.record({
    protocol: fc.constantFrom(...protocols),
    input: fc.constantFrom("Next", []),
    turns: fc.tuple(turn, turn),
  });

  test("made by one provider after another, and ended in any way, they are never refused", async () => {
    const property = fc.asyncProperty(fc.array(leg, { minLength: 2, maxLength: 5 }), async (legs) => {
      let history = [{ role: "user", content: "Start" }];
      for (const { protocol, input, turns } of legs) {
        const fake = fakeProvider(turns, { bindThinking: true });
        const result = await agent({ model: adapters[protocol](fake), retries: 0, maxSteps: 2 })
          .run(input, { ...stoppable().options, history })
          .catch((error) => error.result);
        expect(fake.refusals).toEqual([]);
        history = viaJson(result.messages);
      }
    });
    await fc.assert(property, { seed: 3, numRuns: 150 });
  }, 30_000);
});
