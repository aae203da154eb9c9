import { agent } from "isolane";
import { anthropic } from "isolane/anthropic";
import { gemini } from "isolane/gemini";
import { openaiChat, openaiResponses } from "isolane/openai";
import { fakeProvider, record, replay } from "isolane/testing";
import { expect, test } from "vitest";

/** Asks each question, and gives the answers, what was paid for, and the recording as it would be stored. */
async function ask(make, saved, questions, script = ({ messages }) => `Re: ${messages[0].text}`) {
  const fake = fakeProvider(script);
  const recorder = record(replay(saved, { fallback: fake.fetch }));
  const model = make("m", { apiKey: "sk-0123456789abcdef", fetch: recorder.fetch });
  const bot = agent({ model, retries: 0, idleTimeoutMs: script[0]?.stallAfter ? 50 : 20_000 });
  const runs = questions.map((question) => bot.run(question).catch(() => ({ text: "failed" })));
  const answers = (await Promise.all(runs)).map(({ text }) => text);
  const paid = fake.requests.map(({ messages }) => messages[0].text);
  return { answers, paid, saved: JSON.parse(JSON.stringify(recorder.recording)) };
}

test.each([openaiChat, openaiResponses, anthropic, gemini])("%O pays only for what is missing", async (make) => {
  const first = await ask(make, [], ["a", "b"]);
  const second = await ask(make, first.saved, ["b", "c", "b"]);
  expect([second.answers, second.paid.sort()]).toEqual([
    ["Re: b", "Re: c", "Re: b"],
    ["b", "c"],
  ]);
  expect(JSON.stringify(second.saved)).not.toMatch(/"a"|0123456789abcdef/);
  expect(await ask(make, second.saved, ["c", "b", "b"])).toMatchObject({ paid: [], saved: { length: 3 } });
});

test.each([
  { error: { status: 401 } },
  { error: { status: 529 } },
  { networkError: true },
  { text: ["a", "b"], cutAfter: 2 },
  { text: ["a", "b"], errorAfter: 2 },
  { text: ["a", "b"], stallAfter: 2 },
])("a recorded failure is tried again: %j", async (turn) => {
  const failed = await ask(anthropic, [], ["a"], [turn]);
  expect(failed.answers).toEqual(["failed"]);
  expect(await ask(anthropic, failed.saved, ["a"])).toMatchObject({ answers: ["Re: a"], paid: ["a"] });
});

test("a body that is a stream reaches the fallback whole, and a wrong option is refused", async () => {
  const fetch = replay([], { fallback: async (_url, init) => new Response(init.body) });
  const response = await fetch("https://provider.test/", { method: "POST", body: new Response("Hello").body });
  expect(await response.text()).toBe("Hello");
  expect(() => replay([], { fetch })).toThrow('Unknown key "fetch"');
});
