import { AgentError, agent, toolResult } from "isolane";
import { pause } from "isolane/extension";
import { scriptedModel } from "isolane/testing";
import { expect, test } from "vitest";
import { eventsOf, messagesIn, setUp } from "../server/kit.ts";
import { delegate, does, expectValid, using } from "./support.ts";

/** The events that a page gets from an agent which lies `depth` sub-agents below the top. */
async function pageEvents(innermost: any, depth: number) {
  let assistant = innermost;
  for (let level = 0; level < depth; level++) assistant = using({ child: delegate(assistant) });
  const { chat, settings } = setUp({ agent: assistant });
  const all = await eventsOf(chat.send("go"));
  let inner = all;
  for (let level = 0; level < depth; level++) inner = inner.filter(({ child }) => child).map(({ data }) => data);
  return { all, inner, chat, settings };
}

test.each([0, 1, 2])("progress that looks like an event reaches the page as it is, %i deep", async (depth) => {
  const error = { code: "auth", message: "The tool's own words" };
  const reports = [
    { type: "retry", error },
    { type: "end", error },
    { type: "message", message: { role: "system", state: 1 } },
    { type: "tool-progress", child: true, data: { type: "retry", error } },
    null,
  ];
  const { inner } = await pageEvents(using({ a: does((_, { emit }) => reports.forEach(emit)) }), depth);

  expect(inner.filter(({ type }) => type === "tool-progress").map(({ data, child }) => child ?? data)).toEqual(reports);
});

test.each([1, 2])("a child's errors and state stay from the page, %i deep", async (depth) => {
  const busy = new AgentError("rate-limit", "secret", { retryAfterMs: 0 });
  const failing = await pageEvents(agent({ model: scriptedModel([busy, new AgentError("auth", "secret")]) }), depth);
  const pending = [{ type: "approval", call: { id: "q", name: "q", input: {} } }] as const;
  const pausing = await pageEvents(
    using({ a: does(() => pause({ state: "secret", pending }), { resumable: true }) }),
    depth,
  );

  expect(failing.inner.flatMap(({ error }) => error?.code ?? [])).toEqual(["rate-limit", "auth"]);
  expect(messagesIn(pausing.inner).at(-1).status).toBe("pending");
  for (const { all, chat } of [failing, pausing])
    expect(JSON.stringify([all, await chat.standing()])).not.toContain("secret");
});

test("a source in a tool's result reaches the page, and every provider takes the history", async () => {
  const source = { type: "source", url: "https://example.com/a", title: "A" } as const;
  const tools = {
    both: does(() => toolResult({ content: ["found", source] })),
    only: does(() => toolResult({ content: [source] })),
  };
  const { all, chat } = await pageEvents(using(tools), 0);
  const { messages } = await chat.standing();

  for (const shown of [messagesIn(all), messages]) {
    expect(shown.slice(2, 4)).toMatchObject([
      { status: "ok", content: [{ text: "found" }, source] },
      { status: "ok", content: [source] },
    ]);
  }
  await expectValid(messages);
});
