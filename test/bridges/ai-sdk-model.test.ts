import { createAnthropic } from "@ai-sdk/anthropic";
import { createGoogleGenerativeAI } from "@ai-sdk/google";
import { createOpenAI } from "@ai-sdk/openai";
import { agent, fallback, jsonSchema, tool, toolResult } from "isolane";
import { aiSdkModel } from "isolane/ai-sdk";
import { fakeProvider, modelSuite } from "isolane/testing";
import { describe, expect, test, vi } from "vitest";

const providers = {
  "OpenAI's Chat Completions": (options) => createOpenAI(options).chat("gpt-4.1"),
  "OpenAI's Responses": (options) => createOpenAI(options).responses("gpt-5"),
  Anthropic: (options) => createAnthropic(options)("claude-sonnet-4-5"),
  Google: (options) => createGoogleGenerativeAI(options)("gemini-3-pro-preview"),
};
/** The cases of the suite that a package cannot pass, each with how it fails. */
const packageLimits = {
  // OpenAI sends no reasoning on this API, so its package does not read what compatible servers send.
  "OpenAI's Chat Completions": { "reasoning is kept apart from text": 'but was ""' },
  // The package wraps each result in an object.
  Google: {
    "its own history goes on after a trip through JSON": /but was .*content.*Reading 1.*content.*Reading 2/,
    "another provider's history goes on": /but was .*content.*Result 0.*content.*Result 1/,
  },
};
const PNG = "iVBORw0KGgo=";
const file = (name, mediaType, base64) => ({ type: "file" as const, name, url: `data:${mediaType};base64,${base64}` });
const input = jsonSchema({ type: "object", properties: { city: { type: "string" }, id: {} } });

function botOn(languageModel, options = {}, agentOptions = {}) {
  const execute = vi.fn((_input): unknown => "Rain");
  const model = aiSdkModel(languageModel, options);
  return {
    execute,
    model,
    bot: agent({ model, tools: { weather: tool({ input, execute }) }, retries: 0, ...agentOptions }),
  };
}

describe.each(Object.entries(providers))("the real package for %s, over the strict fake", (provider, make) => {
  const onFake = (turns) => {
    const fake = fakeProvider(turns);
    const sent = () => JSON.stringify(fake.requests.at(-1).body);
    return { fake, sent, ...botOn(make({ fetch: fake.fetch, apiKey: "key" })) };
  };

  for (const { name, run } of modelSuite(({ fetch, apiKey }) => aiSdkModel(make({ fetch, apiKey })))) {
    const failure = packageLimits[provider]?.[name];
    if (failure) test(`${name}, but for a limit of the package`, () => expect(run()).rejects.toThrow(failure));
    else test(name, run);
  }

  test("no call runs from a stream that is cut before its end", async () => {
    let failures = 0;
    for (let cutAfter = 1; cutAfter < 12; cutAfter++) {
      const { bot, execute } = onFake([{ calls: [{ name: "weather", input: { city: "Oslo" } }], cutAfter }, "Done"]);
      const { code } = await bot.run("Go").catch((error) => error);
      if (code) failures++;
      expect([code, execute.mock.calls.length]).toEqual(code ? ["network", 0] : [undefined, 1]);
    }
    expect(failures).toBeGreaterThan(0);
  });

  test("an image is sent, a text file is sent as text, and a tool's image is an image", async () => {
    const { bot, execute, sent, fake } = onFake([{ calls: [{ name: "weather" }] }, "Done"]);
    execute.mockReturnValue(toolResult({ content: [file("map.png", "image/png", "iVBORw0KGgoA")] }));
    const { messages } = await bot.run([
      "See",
      file("a.png", "image/png", PNG),
      file("a.csv", "text/csv", btoa("x,y")),
    ]);
    expect([fake.refusals, messages.filter((message) => "omitted" in message)]).toEqual([[], []]);
    for (const text of [`${PNG}"`, "x,y", 'iVBORw0KGgoA"']) expect(sent()).toContain(text);
    expect(sent()).not.toContain('iVBORw0KGgoA\\"');
  });

  test("a history with a late system message and an optional output key is taken", async () => {
    const { bot, fake } = onFake(['{"city":"Oslo"}']);
    const history = ["assistant", "user", "system", "user"].map((role: any) => ({ role, content: "Hm" }));
    expect((await bot.run("Go", { history, output: input })).output).toEqual({ city: "Oslo" });
    expect(fake.refusals).toEqual([]);
  });
});

test.each(["Anthropic", "OpenAI's Chat Completions"])(
  "%s: files of several refused types cost no image",
  async (name) => {
    const fake = fakeProvider(["Done"]);
    const { bot } = botOn(providers[name]({ fetch: fake.fetch, apiKey: "key" }));
    const images = [1, 2, 3, 4, 5, 6].map((n) => file(`${n}.png`, "image/png", `iVBORw0KGgo${n}`));
    const types = ["application/zip", "font/woff2", "application/zip", "application/x-7z-compressed"];
    const { messages } = await bot.run([
      ...images,
      ...types.map((type, at) => file(`other ${at}`, type, `UEsD//8${at}`)),
    ]);
    expect(messages[1]).toMatchObject({
      omitted: types.map((type, at) => ({ name: `other ${at}`, reason: `the model does not take ${type} files` })),
    });
    expect(JSON.stringify(fake.requests[0].body).match(/iVBOR/g)).toHaveLength(6);
  },
);

test("a package's model that is given without aiSdkModel gets an error that names it", () => {
  const model: any = providers.Anthropic({ apiKey: "key" });
  expect(() => agent({ model })).toThrow(/must be a model.*aiSdkModel\(/);
});

test("a file that the package refuses is named, and the others are sent", async () => {
  const fake = fakeProvider(["Done"]);
  const { bot } = botOn(providers.Anthropic({ fetch: fake.fetch, apiKey: "key" }));
  const { messages } = await bot.run([file("a.png", "image/png", PNG), file("a.zip", "application/zip", "UEsDBAAA")]);
  expect(messages[1]).toMatchObject({ omitted: [{ messageId: messages[0].id, name: "a.zip" }] });
  expect(JSON.stringify(fake.requests.map(({ body }) => body))).toMatch(/iVBOR.*file left out: a\.zip/);
});

test("a missing key is a config error", async () => {
  vi.stubEnv("OPENAI_API_KEY", undefined);
  const failure = await botOn(createOpenAI({ fetch: vi.fn() })("gpt-5"))
    .bot.run("Go")
    .catch((error) => error);
  vi.unstubAllEnvs();
  expect(failure).toMatchObject({ code: "config", message: expect.stringContaining("API key") });
});

describe.each(["v3", "v4"] as const)("a model of specification %s", (specificationVersion) => {
  const usage = { inputTokens: { total: 10, cacheRead: 2, cacheWrite: 3 }, outputTokens: { total: 5, reasoning: 1 } };
  const finish = (unified, raw = unified) => ({ type: "finish", usage, finishReason: { unified, raw } });
  const text = (delta) => ({ type: "text-delta", id: "0", delta });
  const call = (input = "{}") => ({ type: "tool-call", toolCallId: "call:1", toolName: "weather", input });
  const done = [text("Done"), finish("stop")];

  /** Each turn is a stream's parts, or an error to throw. */
  function mock(turns, more = {}) {
    const doStream = vi.fn(async (_options) => {
      const turn = turns.shift();
      if (turn instanceof Error) throw turn;
      return { stream: (ReadableStream as any).from(turn) };
    });
    const sent = (at = -1) => doStream.mock.calls.at(at)[0];
    return {
      specificationVersion,
      provider: "acme.chat",
      modelId: "acme-1",
      supportedUrls: {},
      doStream,
      sent,
      ...more,
    };
  }
  const failureOf = (bot) => bot.run("Go").catch((error) => error);

  test("has its id, and counts cache reads and writes", async () => {
    const price = { input: 1e6, output: 0, cachedInput: 0, cacheWrite: 2e6 };
    const result = await botOn(mock([done]), { price }).bot.run("Go");
    expect(result.messages[1]).toMatchObject({ model: "acme-1" });
    expect(result.usage).toEqual({ input: 10, output: 5, cachedInput: 2, cacheWrite: 3, reasoning: 1, cost: 11 });
  });

  test.each(
    Object.entries({
      "no finish": [call()],
      "a finish with no reason": [call(), { ...finish("other"), finishReason: { unified: "other" } }],
      "an unknown reason": [call(), finish("other", "WHO_KNOWS")],
      "an error for its reason": [call(), finish("error")],
      "an error before a good finish": [call(), { type: "error", error: { message: "Oops" } }, finish("tool-calls")],
      "another call that never ended": [
        call(),
        { type: "tool-input-start", id: "2", toolName: "weather" },
        finish("stop"),
      ],
    }),
  )("runs no call from a stream with %s", async (_, parts) => {
    const { bot, execute } = botOn(mock([parts]));
    expect(await failureOf(bot)).toMatchObject({ retryable: true });
    expect(execute).not.toHaveBeenCalled();
  });

  test("counts the usage that follows an error", async () => {
    const { bot } = botOn(mock([[{ type: "error", error: { type: "rate_limit_error" } }, finish("error")]]));
    expect(await failureOf(bot)).toMatchObject({ code: "rate-limit", result: { usage: { input: 10 } } });
  });

  test.each(
    Object.entries({
      "its reason": [call(), finish("content-filter")],
      "the provider's reason": [call(), finish("other", "ESCALATION")],
      "an error": [call(), { type: "error", error: { error: { code: "bio_policy", message: "No" } } }, finish("error")],
    }),
  )("is refused, once and with no call, by a safety stop in %s", async (_, parts) => {
    const inner = mock([parts, done]);
    const { model, bot, execute } = botOn(inner, {}, { retries: 2 });
    expect((await bot.run("Go", { model: fallback(model, model) })).status).toBe("refused");
    expect([inner.doStream.mock.calls.length, execute.mock.calls]).toEqual([1, []]);
  });

  test("keeps a long integer's digits, and is asked again after a call in text", async () => {
    const inner = mock([
      [text('<tool_call>{"name":"weather"}</tool_call>'), finish("stop")],
      [call('{"id":1844674407370955161}'), finish("tool-calls")],
      done,
    ]);
    const { bot, execute } = botOn(inner, {}, { retries: 1 });
    await bot.run("Go");
    expect(String(execute.mock.calls[0][0].id)).toBe("1844674407370955161");
  });

  test("gets its metadata back after a trip through JSON, and no other provider does", async () => {
    const meta = (acme) => ({ providerMetadata: { acme } });
    const search = { toolCallId: "s", toolName: "search" };
    const inner = mock([
      [
        { type: "reasoning-start", id: "0", ...meta({ item: "r" }) },
        { type: "reasoning-delta", id: "0", delta: "Hm." },
        { type: "reasoning-end", id: "0", ...meta({ signature: "one" }) },
        { type: "tool-call", ...search, input: '{"q":1}', providerExecuted: true },
        { type: "tool-result", ...search, result: ["found"] },
        { type: "source", url: "https://found.test" },
        { ...call(), ...meta({ signature: "two" }) },
        finish("tool-calls"),
      ],
      done,
      done,
    ]);
    const { bot, execute } = botOn(inner);
    const history = JSON.parse(JSON.stringify((await bot.run("Go")).messages));
    await bot.run("More", { history });
    expect(execute).toHaveBeenCalledOnce();
    expect(inner.sent().prompt[1].content).toEqual([
      { type: "reasoning", text: "Hm.", providerOptions: { acme: { item: "r", signature: "one" } } },
      { type: "tool-call", ...search, input: { q: 1 }, providerExecuted: true },
      { type: "tool-result", ...search, output: { type: "json", value: ["found"] } },
      { ...call(), input: {}, providerOptions: { acme: { signature: "two" } } },
    ]);

    const other = mock([done], { provider: "other.chat" });
    await botOn(other).bot.run("More", { history });
    const [, { content: reply }, { content: results }] = other.sent().prompt;
    expect(reply).toEqual([{ ...call(), input: {}, toolCallId: expect.stringMatching(/^\w+$/) }]);
    expect(results[0].toolCallId).toBe(reply[0].toolCallId);
  });

  test("ends at a limit when it pauses, and keeps no call of its own that has no result", async () => {
    const search = { type: "tool-call", toolCallId: "s", toolName: "search", input: "{}", providerExecuted: true };
    const { status, messages } = await botOn(mock([[text("So far"), search, finish("stop", "pause_turn")]])).bot.run(
      "Go",
    );
    expect([status, messages[1].content]).toEqual(["limit", [{ type: "text", text: "So far" }]]);
  });

  test("gets files in its own form, and a remote one only if it fetches that", async () => {
    const inner = mock([done], { supportedUrls: Promise.resolve({ "image/*": [/^https:\/\/own\.test\//] }) });
    const remote = ["https://own.test/a.png", "https://else.test/b.png", "https://own.test/c.pdf"];
    const parts = remote.map((url) => ({ type: "file" as const, url, name: url.slice(-5) }));
    const { messages } = await botOn(inner).bot.run([file("d.png", "image/png", PNG), ...parts]);
    const url = new URL(remote[0]);
    expect(inner.sent().prompt[0].content.flatMap(({ data }) => data ?? [])).toEqual(
      specificationVersion === "v3"
        ? [PNG, url]
        : [
            { type: "data", data: PNG },
            { type: "url", url },
          ],
    );
    expect(messages[1]).toMatchObject({ omitted: [{ name: "b.png" }, { name: "c.pdf" }] });
  });

  test("gives the files that it makes", async () => {
    const bytes = Uint8Array.from(atob(PNG), (char) => char.charCodeAt(0));
    const data = specificationVersion === "v3" ? bytes : { type: "data", data: bytes };
    const { messages } = await botOn(mock([[{ type: "file", mediaType: "image/png", data }, finish("stop")]])).bot.run(
      "Go",
    );
    expect(messages[1].content).toMatchObject([{ type: "file", url: `data:image/png;base64,${PNG}` }]);
  });

  test("names the files and settings that it only warns about", async () => {
    const warnings = ["user message part type: file", "stopSequences", "topK"].map((feature) => ({
      type: "unsupported",
      feature,
    }));
    const inner = mock([[{ type: "stream-start", warnings }, ...done]]);
    const { bot } = botOn(inner, {}, { settings: { stop: ["x"], reasoning: "low" } });
    const { messages } = await bot.run([file("a.png", "image/png", PNG)]);
    const unsupported = specificationVersion === "v3" ? ["reasoning", "stop"] : ["stop"];
    expect(messages[1]).toMatchObject({ omitted: [{ name: "a.png" }], unsupported });
    expect(inner.sent().reasoning).toBe(specificationVersion === "v3" ? undefined : "low");
  });

  const apiError = (statusCode, message, more = {}) =>
    Object.assign(new Error(message), { name: "AI_APICallError", statusCode, ...more });

  test("is asked again without a setting that its server refuses", async () => {
    const inner = mock([apiError(400, "Unsupported parameter: 'temperature'"), done]);
    const { messages } = await botOn(inner, {}, { settings: { temperature: 0 } }).bot.run("Go");
    expect([inner.sent(0).temperature, inner.sent(1).temperature]).toEqual([0, undefined]);
    expect(messages[1]).toMatchObject({ unsupported: ["temperature"] });
  });

  test("passes on the wait that its server asks for, and neither a key nor the request", async () => {
    const more = { responseHeaders: { "retry-after": "7" }, requestBodyValues: "the conversation" };
    const error = await failureOf(botOn(mock([apiError(429, "Slow down, sk-proj-abcdefghijklmnop", more)])).bot);
    expect(error).toMatchObject({ code: "rate-limit", httpStatus: 429, retryAfterMs: 7000 });
    expect([error.message, error.cause]).toEqual([expect.stringMatching(/Slow down, \[key]$/), undefined]);
  });

  test("gets its own options and tools", async () => {
    const inner = mock([done]);
    const search = { type: "provider", id: "acme.search", name: "search", args: {} };
    const options = { providerOptions: ({ app }) => ({ acme: { user: app } }), providerTools: [search] };
    await botOn(inner, options).bot.run("Go", { app: "ann" });
    expect(inner.sent()).toMatchObject({
      providerOptions: { acme: { user: "ann" } },
      tools: [{ name: "weather" }, search],
    });
  });
});

test.each([
  ["openai/gpt-5", {}, /language model from an AI SDK provider/],
  [createOpenAI(), {}, /language model from an AI SDK provider/],
  [{ specificationVersion: "v2", provider: "old", modelId: "a", doStream() {} }, {}, /"old" has v2.*AI SDK 6 or 7/],
  [createOpenAI()("gpt-5"), { apiKey: "key" }, /Unknown key "apiKey"/],
])("what is no model, or no option, is named, case %#", (model: any, options: any, message) => {
  expect(() => aiSdkModel(model, options)).toThrow(message);
});
