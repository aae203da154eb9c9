import { crc32 } from "node:zlib";
import { createAmazonBedrock } from "@ai-sdk/amazon-bedrock";
import { agent, jsonSchema, tool } from "isolane";
import { aiSdkModel } from "isolane/ai-sdk";
import { expect, test, vi } from "vitest";

const apiKey = "key-for-bedrock-0123456789";

function uint32(value: number) {
  const bytes = Buffer.alloc(4);
  bytes.writeUInt32BE(value);
  return bytes;
}

/** One message of AWS's binary event stream: lengths, string headers and a payload, with two checksums. */
function frame([type, payload]: [string, object]) {
  const headers = Buffer.concat(
    Object.entries({ ":message-type": "event", ":event-type": type }).map(([name, value]) =>
      Buffer.from([name.length, ...Buffer.from(name), 7, 0, value.length, ...Buffer.from(value)]),
    ),
  );
  const body = Buffer.from(JSON.stringify(payload));
  const lengths = Buffer.concat([uint32(16 + headers.length + body.length), uint32(headers.length)]);
  const message = Buffer.concat([lengths, uint32(crc32(lengths)), headers, body]);
  return Buffer.concat([message, uint32(crc32(message))]);
}

const delta = (contentBlockIndex, delta) => ["contentBlockDelta", { contentBlockIndex, delta }];
const stop = (contentBlockIndex) => ["contentBlockStop", { contentBlockIndex }];
const end = (stopReason) => [
  ["messageStop", { stopReason }],
  ["metadata", { usage: { inputTokens: 10, outputTokens: 5, totalTokens: 15 } }],
];
const calling = [
  delta(0, { reasoningContent: { text: "Hm." } }),
  delta(0, { reasoningContent: { signature: "signed" } }),
  stop(0),
  ["contentBlockStart", { contentBlockIndex: 1, start: { toolUse: { toolUseId: "use_1", name: "weather" } } }],
  delta(1, { toolUse: { input: '{"city":"Oslo"}' } }),
  stop(1),
];
const saying = (text, reason = "end_turn") => [delta(0, { text }), stop(0), ...end(reason)];

function onBedrock(...replies) {
  const bodies = [];
  async function fetch(_url, { body }) {
    bodies.push(JSON.parse(body));
    const reply = replies.shift();
    return reply instanceof Response ? reply : new Response(Buffer.concat(reply.map(frame)));
  }
  const bedrock = createAmazonBedrock({ region: "us-east-1", apiKey, fetch: fetch as any });
  const execute = vi.fn((_input) => "Rain");
  const weather = tool({ input: jsonSchema({ type: "object", properties: { city: { type: "string" } } }), execute });
  const model = aiSdkModel(bedrock("us.anthropic.claude-sonnet-4-5-20250929-v1:0"));
  return { bodies, execute, bot: agent({ model, tools: { weather }, retries: 0 }) };
}

test("a tool loop completes, and replays the signed reasoning", async () => {
  const { bot, bodies, execute } = onBedrock([...calling, ...end("tool_use")], saying("Wet"));
  expect(await bot.run("Go")).toMatchObject({ text: "Wet", usage: { input: 20, output: 10 } });
  expect(execute.mock.calls[0][0]).toEqual({ city: "Oslo" });
  expect(bodies[1].messages.slice(1).map(({ content }) => content)).toMatchObject([
    [
      { reasoningContent: { reasoningText: { text: "Hm.", signature: "signed" } } },
      { toolUse: { toolUseId: "use_1" } },
    ],
    [{ toolResult: { toolUseId: "use_1", content: [{ text: "Rain" }] } }],
  ]);
});

test("a whole call from a stream that is then cut does not run", async () => {
  const { bot, execute } = onBedrock(calling);
  await expect(bot.run("Go")).rejects.toMatchObject({ code: "network", retryable: true });
  expect(execute).not.toHaveBeenCalled();
});

test("results reach a request that offers no tool", async () => {
  const { bot, bodies } = onBedrock([...calling, ...end("tool_use")], saying("Wet"), saying("Yes"));
  const { messages } = await bot.run("Go");
  await bot.run("Sure?", { history: messages, settings: { toolChoice: "none" } });
  expect(JSON.stringify(bodies[2].messages)).toMatch(/called weather.*Oslo.*result of weather: Rain/);
});

test("a guardrail's stop is a refusal", async () => {
  expect((await onBedrock(saying("No.", "guardrail_intervened")).bot.run("Go")).status).toBe("refused");
});

test.each([
  [400, "Input is too long for requested model.", "context-overflow"],
  [429, "Too many tokens, please wait before trying again.", "rate-limit"],
  [403, "The security token included in the request is invalid.", "auth"],
])("a %s, %s, is %s", async (status, message, code) => {
  await expect(onBedrock(Response.json({ message }, { status })).bot.run("Go")).rejects.toMatchObject({ code });
});
