import Anthropic from "@anthropic-ai/sdk";
import { agent } from "isolane";
import { fakeProvider } from "isolane/testing";
import { describe, expect, test } from "vitest";
import { adapters, cut, expectReading, protocols, recordings, viaJson } from "../providers/support.ts";

const all = recordings("anthropic");
test.skipIf(all.length === 0)("the recordings are there", () => expect(all.length).toBeGreaterThan(10));

describe.each(all)("$name", ({ bytes, expected }) => {
  test.each([bytes.length, 61, 3])("is read in pieces of %i bytes", async (size) => {
    await expectReading("anthropic", cut(bytes, size), expected);
  });

  test("goes back as the blocks that the official client reads from it", async () => {
    const client = new Anthropic({ apiKey: "test-key", fetch: async () => new Response(bytes) });
    const { content } = await client.beta.messages.stream({ model: "m", max_tokens: 1, messages: [] }).finalMessage();
    const whole = viaJson(content)
      .filter(({ type, text }) => (type === "text" ? text.trim() : type !== "tool_use" || expected.finish !== "length"))
      .map(({ caller, parsed_output, ...block }) => block);

    const history = viaJson((await expectReading("anthropic", bytes, expected)).messages);
    const fake = fakeProvider(["Fine"]);
    await agent({ model: adapters.anthropic(fake) }).run("Go on", { history });
    const sent = fake.requests[0].body.messages.find(({ role }) => role === "assistant")?.content ?? [];
    expect(sent.map(({ caller, ...block }) => block)).toEqual(whole);
    // The fake cannot vouch for Anthropic's real signatures, so those alone cost a further try.
    expect(fake.refusals.filter((reason) => !/Invalid `(signature|data)`/.test(reason))).toEqual([]);
  });

  test.each(protocols.filter((name) => name !== "anthropic"))("is accepted by %s", async (protocol) => {
    const history = viaJson((await expectReading("anthropic", bytes, expected)).messages);
    const fake = fakeProvider(["Fine"]);
    await agent({ model: adapters[protocol](fake) }).run("Go on", { history });
    expect(fake.refusals).toEqual([]);
  });
});
