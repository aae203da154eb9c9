import { expect, test } from "vitest";
import { doorFor, unlock } from "../../playground/worker/door.ts";
import { accountsIn, choicesIn } from "../../playground/worker/models.ts";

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
  const env: any = { OPENAI_API_KEY: "k", MODEL: "mine", PRICE: "1.5, 6", GEMINI_API_KEY: "k", GEMINI_PRICE: "cheap" };
  expect(choicesIn(env).map(({ id }) => id)).toEqual(["openai", "gemini", "demo"]);
  expect(accountsIn(env)).toMatchObject([{ model: "mine", price: { input: 1.5, output: 6 } }, { price: undefined }]);
});
