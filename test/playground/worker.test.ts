import { agent } from "isolane";
import { fakeProvider } from "isolane/testing";
import { expect, onTestFinished, test, vi } from "vitest";
import { modelOf } from "../../playground/agent/providers.ts";
import { doorFor, staffDoorFor, unlock } from "../../playground/worker/door.ts";
import worker from "../../playground/worker/index.ts";
import { accountsIn, choicesIn } from "../../playground/worker/models.ts";
import { dailyTokensIn } from "../../playground/worker/settings.ts";

const from = (host: string, headers = {}) => new Request(`https://${host}/api/welcome`, { headers });

test.each([
  ["chat.example", {}, "open"],
  ["chat.example", { OPENAI_API_KEY: "" }, "open"],
  ["chat.example", { OPENAI_API_KEY: "k" }, "closed"],
  ["chat.example", { GEMINI_API_KEY: "k", OPEN_TO_ALL: "false", ACCESS_CODE: "" }, "closed"],
  ["chat.example", { OPENAI_BASE_URL: "https://models.example/v1" }, "closed"],
  ["localhost.chat.example", { ANTHROPIC_API_KEY: "k" }, "closed"],
  ["chat.example", { OPENAI_API_KEY: "k", OPEN_TO_ALL: "true" }, "open"],
  ["chat.example", { OPENAI_API_KEY: "k", OPEN_TO_ALL: "true", ACCESS_CODE: "c" }, "locked"],
  ["localhost:8787", { OPENAI_API_KEY: "k" }, "open"],
])("at %s with %j the door is %s", async (host, env, door) => {
  expect(await doorFor(from(host), env as any)).toBe(door);
});

test("a pass is good for its own visitor, until the code changes", async () => {
  const [mine, theirs] = ["a", "b"].map((letter) => `visitor=${letter.repeat(36)}`);
  const env: any = { ACCESS_CODE: "code" };
  const reply = await unlock(from("chat.example", { cookie: mine, "x-access-code": "code" }), env);
  const cookie = reply.headers.get("set-cookie")!;
  expect(cookie).toMatch(/HttpOnly.*Secure/);
  const carrying = (visitor?: string) => from("chat.example", { cookie: `${visitor}; ${cookie.split(";")[0]}` });
  expect(await doorFor(carrying(mine), env)).toBe("open");
  expect(await doorFor(carrying(theirs), env)).toBe("locked");
  expect(await doorFor(carrying(mine), { ACCESS_CODE: "new" } as any)).toBe("locked");
  expect((await unlock(from("chat.example"), {} as any)).status).toBe(403);
});

test("each key adds its provider to the picker, ahead of the demo", () => {
  const env: any = { OPENAI_API_KEY: "k", MODEL: "mine", PRICE: "1.5, 6", GEMINI_API_KEY: "k" };
  expect(choicesIn(env).map(({ id }) => id)).toEqual(["openai", "gemini", "demo"]);
  expect(accountsIn(env)).toMatchObject([{ model: "mine", price: { input: 1.5, output: 6 } }, { price: undefined }]);
});

test.each([
  ["chat.example", {}, "closed"],
  ["chat.example", { STAFF_SECRET: "" }, "closed"],
  ["chat.example", { STAFF_SECRET: "s" }, "locked"],
  ["localhost:8787", {}, "open"],
  ["localhost:8787", { STAFF_SECRET: "s" }, "locked"],
  ["localhost:8787", { ACCESS_CODE: "c" }, "closed"],
  ["localhost:8787", { OPEN_TO_ALL: "true" }, "closed"],
])("at %s with %j the staff's door is %s", async (host, env, door) => {
  expect(await staffDoorFor(from(host), env as any)).toBe(door);
});

test.each([
  ["PRICE", "1,25,10"],
  ["OPENAI_PRICE", "1.25"],
  ["GEMINI_PRICE", "cheap"],
  ["ANTHROPIC_PRICE", "-1,2"],
])("%s=%s is refused by name", (name, price) => {
  expect(() => accountsIn({ [name]: price } as any)).toThrow(new RegExp(`^${name} must be two numbers`));
});

test("a setting that cannot be read is what the page is told as it opens", async () => {
  const reply = await worker.fetch(from("localhost"), { PRICE: "1,25,10" } as any);
  expect([reply.status, (await reply.json()).error.message]).toEqual([500, expect.stringMatching(/^PRICE must be/)]);
});

test("the daily allowance is a whole number, however it is grouped", () => {
  const read = (DAILY_TOKENS: unknown) => dailyTokensIn({ DAILY_TOKENS } as any);
  expect([undefined, 0, "5000", "50,000", "1_000_000"].map(read)).toEqual([200_000, 0, 5000, 50_000, 1_000_000]);
  for (const wrong of ["1.5", "5k", "-1", "1,5"]) expect(() => read(wrong)).toThrow("DAILY_TOKENS");
});

test.each([
  [undefined, "responses"],
  ["https://api.openai.com/v1", "responses"],
  ["http://localhost:11434/v1", "chat"],
])("OpenAI at %s is spoken to in %s", async (baseURL, protocol) => {
  const fake = fakeProvider(["Hello"]);
  vi.stubGlobal("fetch", fake.fetch);
  onTestFinished(() => void vi.unstubAllGlobals());
  const [account] = accountsIn({ OPENAI_API_KEY: "k", OPENAI_BASE_URL: baseURL } as any);
  await agent({ model: modelOf(account!) }).run("Hi");
  expect(fake.requests).toMatchObject([{ protocol, body: { model: "gpt-5.6" } }]);
});
