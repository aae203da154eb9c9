import fc from "fast-check";
import { openaiChat, openaiResponses } from "isolane/openai";
import { fakeProvider } from "isolane/testing";
import OpenAI from "openai";
import { expect, test } from "vitest";
import { apiKey, ask, chunk, serve, sse } from "../wire/support.ts";

const words = fc.string({
  unit: fc.constantFrom("a", " ", "é", "😀", "\n", '"', "\\", "{", "}", "data: ", "\u2028"),
  minLength: 1,
});
const calls = fc.array(
  fc.record({ name: fc.constantFrom("f", "g"), input: fc.dictionary(words, fc.oneof(words, fc.nat())) }),
  { maxLength: 4 },
);
const usage = fc.record({ input: fc.nat(999), output: fc.nat(999) });
const size = fc.integer({ min: 1, max: 300 });
const settings = { seed: 7, numRuns: 100 };

test("reads chat streams with interleaved calls as the openai package does", async () => {
  const property = fc.asyncProperty(
    fc.array(words),
    calls,
    usage,
    fc.infiniteStream(fc.nat()),
    size,
    async (text, calls, usage, dice, size) => {
      const roll = (sides: number) => dice.next().value % sides;
      const lanes: object[][] = [text.map((content) => ({ content }))];
      const openings = calls.map(({ name, input }, index) => {
        const pieces = JSON.stringify(input).match(new RegExp(`[^]{1,${1 + roll(6)}}`, "gu"))!;
        lanes.push(pieces.map((piece) => ({ tool_calls: [{ index, function: { arguments: piece } }] })));
        return { tool_calls: [{ index, id: `call_${index}`, type: "function", function: { name, arguments: "" } }] };
      });
      const deltas: object[] = [{ role: "assistant" }, ...openings];
      while (lanes.some(({ length }) => length)) deltas.push(lanes[roll(lanes.length)]!.shift() ?? {});
      const counts = { id: "c", choices: [], usage: { prompt_tokens: usage.input, completion_tokens: usage.output } };
      const body = sse(
        ...deltas.map((delta) => chunk(delta)),
        chunk({}, calls.length ? "tool_calls" : "stop"),
        counts,
        "[DONE]",
      );

      const client = new OpenAI({ apiKey, fetch: serve(body) });
      const theirs = await client.chat.completions.stream({ model: "m", messages: [] }).finalChatCompletion();
      const { message, finish_reason } = theirs.choices[0]!;
      const ours = await ask(openaiChat("m", { apiKey, fetch: serve(body, {}, size) }));
      expect([ours.text, ours.reply.finish]).toEqual([message.content ?? "", finish_reason.replace("_", "-")]);
      expect(ours.calls).toEqual(
        (message.tool_calls ?? []).map(({ id, function: call }: any) => ({
          id,
          name: call.name,
          input: JSON.parse(call.arguments),
        })),
      );
      expect(ours.reply.usage).toEqual({ input: theirs.usage?.prompt_tokens, output: theirs.usage?.completion_tokens });
    },
  );
  await fc.assert(property, settings);
});

test("reads Responses streams as the openai package does", async () => {
  const turns = fc.record({ text: fc.array(words), reasoning: fc.option(words, { nil: undefined }), calls, usage });
  const property = fc.asyncProperty(turns, size, async (turn, size) => {
    const request = JSON.stringify({ model: "m", input: "Hi", stream: true });
    const reply = await fakeProvider([turn]).fetch("https://api.openai.com/v1/responses", {
      method: "POST",
      body: request,
    });
    const body = await reply.text();

    const theirs = await new OpenAI({ apiKey, fetch: serve(body) }).responses
      .stream({ model: "m", input: "Hi" })
      .finalResponse();
    const items = (type: string): any[] => theirs.output.filter((item) => item.type === type);
    const textIn = (parts: { text: string }[]) => parts.map(({ text }) => text).join("");
    const text = textIn(items("message").flatMap(({ content }) => content));
    const ours = await ask(openaiResponses("m", { apiKey, fetch: serve(body, {}, size) }));
    expect([ours.text, ours.streamed("text")]).toEqual([text, text]);
    expect(ours.reasoning).toBe(textIn(items("reasoning").flatMap(({ summary }) => summary)));
    expect(ours.calls).toEqual(
      items("function_call").map((call) => ({ id: call.call_id, name: call.name, input: JSON.parse(call.arguments) })),
    );
    expect(ours.reply.usage).toMatchObject({ input: theirs.usage?.input_tokens, output: theirs.usage?.output_tokens });
  });
  await fc.assert(property, settings);
});
