import { createAmazonBedrock } from "@ai-sdk/amazon-bedrock";
import { createOpenAI } from "@ai-sdk/openai";
import { AgentError, agent, fallback } from "isolane";
import { aiSdkModel } from "isolane/ai-sdk";
import { anthropic } from "isolane/anthropic";
import { priced } from "isolane/prices";
import { fakeProvider } from "isolane/testing";
import { afterEach, expect, test, vi } from "vitest";

const SONNET = "claude-sonnet-4-5";
const replying = (id, reply = {}, more = {}) => ({ id, generate: async () => ({ content: "Hi", ...reply }), ...more });
const costOf = async (model, options = {}) => (await agent({ model, retries: 0, ...options }).run("Go")).usage.cost;

afterEach(() => void vi.unstubAllGlobals());

test("a known model gets its price and its window, with no request", async () => {
  const fetch = vi.fn();
  vi.stubGlobal("fetch", fetch);
  const fake = fakeProvider([{ text: "Hi", usage: { input: 1000, cachedInput: 400, output: 100 } }]);
  const model = priced(anthropic(SONNET, { apiKey: "key", fetch: fake.fetch }));
  expect(model).toMatchObject({ id: SONNET, contextWindow: 200_000 });
  expect(model.price).toEqual({ input: 3, output: 15, cachedInput: 0.3, cacheWrite: 3.75 });
  expect(await costOf(model, { budget: { cost: 1 } })).toBeCloseTo((600 * 3 + 400 * 0.3 + 100 * 15) / 1e6, 12);
  expect(fetch).not.toHaveBeenCalled();
});

test.each([
  ["cache writes", { usage: { input: 1000, cacheWrite: 800, output: 0 } }, 200 * 3 + 800 * 3.75],
  ["a prompt at the end of the first tier", { usage: { input: 200_000, output: 10 } }, 200_000 * 3 + 10 * 15],
  ["a prompt in the second tier", { usage: { input: 200_001, output: 10 } }, 200_001 * 6 + 10 * 22.5],
  ["several short requests", { usage: { input: 300_001, output: 10 }, contextTokens: 110_000 }, 300_001 * 3 + 150],
  ["more cached tokens than input", { usage: { input: 10, cachedInput: 50, cacheWrite: 5, output: 0 } }, 10 * 0.3],
  ["a cost from the provider", { usage: { input: 10, output: 10, cost: 2 } }, 2e6],
])("the cost is right for %s", async (_, reply, millionths) => {
  expect(await costOf(priced(replying(SONNET, reply)))).toBeCloseTo(millionths / 1e6, 10);
});

test("a request that fails is counted in its tier", async () => {
  async function generate(_request, emit) {
    emit({ type: "usage", usage: { input: 300_000, output: 0 } });
    throw new AgentError("network", "Cut");
  }
  const error = await costOf(priced({ id: SONNET, generate })).catch((error) => error);
  expect(error.result.usage.cost).toBeCloseTo(1.8, 10);
});

test.each([{}, { usage: { input: Number.NaN, output: 1 } }])(
  "a reply with no sound usage has no cost: %j",
  async (reply) => {
    expect(await costOf(priced(replying(SONNET, reply)))).toBeUndefined();
  },
);

test.each([
  ["my-model", undefined],
  ["deepseek-r1:7b", undefined],
  ["openai/gpt-oss-120b", undefined],
  ["gpt-5", "my-proxy.chat"],
])("%s from %s has no price, and so takes no cost budget", async (id, provider) => {
  const model = priced(replying(id, { usage: { input: 1, output: 1 } }, { provider }));
  expect([model.price, model.contextWindow, await costOf(model)]).toEqual([undefined, undefined, undefined]);
  await expect(costOf(model, { budget: { cost: 1 } })).rejects.toMatchObject({ code: "config" });
});

test("a model that is listed without prices gets none, and not zero", async () => {
  const { waitForUpdate } = await import("@pydantic/genai-prices");
  const { models } = (await waitForUpdate()).find(({ id }) => id === "openrouter");
  const { id } = models.find(({ prices }) => Object.keys(prices).length === 0);
  const model = priced(replying(id, { usage: { input: 1, output: 1 } }), { provider: "openrouter" });
  expect([model.price, await costOf(model)]).toEqual([undefined, undefined]);
});

test("the model's own values are kept", async () => {
  const own = priced(replying(SONNET, { usage: { input: 1e6, output: 0 } }, { price: { input: 1, output: 1 } }));
  expect([await costOf(own), own.contextWindow]).toEqual([1, 200_000]);
  expect(priced(replying(SONNET, {}, { contextWindow: 9 })).contextWindow).toBe(9);
});

test("options name the provider and the model", () => {
  expect(priced(replying("openai/gpt-oss-120b"), { provider: "groq" }).price.input).toBeGreaterThan(0);
  expect(priced(replying("prod"), { provider: "azure", model: "gpt-5" })).toMatchObject({
    id: "prod",
    price: { input: 1.25 },
  });
  expect(() => priced(replying("gpt-5"), { provider: "opneai" })).toThrow(/no provider "opneai"/);
  expect(() => priced("gpt-5" as any)).toThrow(/must be a model/);
});

test("an AI SDK model has the prices of its provider", () => {
  const bedrock = createAmazonBedrock({ region: "us-east-1", apiKey: "key" });
  expect(priced(aiSdkModel(bedrock("us.anthropic.claude-sonnet-4-5-20250929-v1:0"))).price.input).toBe(3.3);
  expect(priced(aiSdkModel(createOpenAI({ apiKey: "key" })("gpt-5"))).price.input).toBe(1.25);
});

test("each model of a fallback has its own price", async () => {
  const down = { id: SONNET, generate: () => Promise.reject(new AgentError("network", "Down")) };
  const up = replying("gpt-5", { usage: { input: 100_000, output: 0 } });
  for (const model of [priced(fallback(down, up)), fallback(priced(down), priced(up))]) {
    expect(model.contextWindow).toBe(200_000);
    expect(await costOf(model, { budget: { cost: 1 } })).toBeCloseTo(0.125, 10);
  }
});
