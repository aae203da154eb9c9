import { agent } from "isolane";
import { handler } from "isolane/server";
import { memoryStore } from "isolane/session";
import { scriptedModel } from "isolane/testing";
import { expect, test, vi } from "vitest";

test.each(["steer", "rewind"])("a store that fails under %s is reported as a store error", async (route) => {
  const onError = vi.fn();
  const store = { ...memoryStore(), read: () => Promise.reject(new Error("down")) };
  const handle = handler({ agent: agent({ model: scriptedModel([]) }), store, authorize: () => true, onError });
  const body = JSON.stringify(route === "steer" ? { input: "Hi" } : { messageId: "m" });
  const headers = { "content-type": "application/json" };
  await handle(new Request(`http://chat.test/a/${route}`, { method: "POST", headers, body }));

  expect(onError.mock.calls.map(([error]) => error.code)).toEqual(["store"]);
});
