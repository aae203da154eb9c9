import { agent } from "isolane";
import { openaiChat } from "isolane/openai";
import { expect, test, vi } from "vitest";

function over(fetch, baseURL = "http://models.test/v1") {
  return agent({ model: openaiChat("m", { baseURL, fetch }), retries: 0 }).run("Go");
}
const ending = (finish_reason) =>
  `data: ${JSON.stringify({ choices: [{ delta: { content: "Hi" }, finish_reason }] })}\n\n`;

test.each([
  ["stop", "completed"],
  [null, "network"],
])("a connection that is reset after the finish reason %s gives %s", async (reason, outcome) => {
  const body = new ReadableStream(
    {
      start: (controller) => controller.enqueue(new TextEncoder().encode(ending(reason))),
      pull: (controller) => controller.error(new Error("reset")),
    },
    { highWaterMark: 0 },
  );
  expect(
    await over(async () => new Response(body)).then(
      ({ status }) => status,
      ({ code }) => code,
    ),
  ).toBe(outcome);
});

test("a reply that announces a call and makes none is no success", async () => {
  await expect(over(async () => new Response(ending("tool_calls")))).rejects.toMatchObject({
    code: "provider",
    retryable: true,
  });
});

test("a base URL that already ends in the endpoint is not given it twice", async () => {
  const fetch = vi.fn(async (_url) => new Response(ending("stop")));
  await over(fetch, "http://models.test/v1/chat/completions");
  expect(fetch.mock.calls[0][0]).toBe("http://models.test/v1/chat/completions");
});

test("a server that is down is named by its host, and a 404 points at the base URL", async () => {
  const down = over(() => Promise.reject(new Error("refused")), "http://models.test/secret-path");
  await expect(down).rejects.toThrow("The request to models.test failed: refused");
  await expect(over(async () => new Response("Not Found", { status: 404 }))).rejects.toThrow(/baseURL/);
});
