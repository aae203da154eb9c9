import { agent, tool, toolResult } from "isolane";
import { agUi } from "isolane/ag-ui";
import { aiSdk } from "isolane/ai-sdk";
import { memoryFiles } from "isolane/session";
import { expect, test, vi } from "vitest";
import * as z from "zod";
import { eventsOf, messagesIn, obedientModel, refusal, setUp } from "./kit.ts";

const file = (mediaType: string, text = "bytes") => ({ type: "file", url: `data:${mediaType};base64,${btoa(text)}` });
const routeOf = (part: any) => `/files/${encodeURIComponent(part.url)}`;

async function withFile(mediaType = "image/png", options = {}) {
  const server = setUp({ files: memoryFiles(), ...options });
  const [message] = messagesIn(await eventsOf(server.chat.send([file(mediaType)])));
  return { ...server, part: message.content[0] };
}

test("a page gets a reference, and the bytes from the file route, until the conversation is deleted", async () => {
  const { chat, part, settings } = await withFile();
  expect(JSON.stringify(await settings.store.read("c"))).not.toContain(btoa("bytes"));
  expect((await chat.read()).features).toContain("files");
  const response = await chat.call("GET", routeOf(part));
  expect([response.headers.get("content-type"), await response.text()]).toEqual(["image/png", "bytes"]);
  await chat.call("DELETE", "");
  expect(await refusal(chat.call("GET", routeOf(part)))).toEqual([404, "not-found"]);
});

test.each(["text/html", "image/svg+xml", "application/xhtml+xml", "text/javascript", "TEXT/HTML", "video/x+xml"])(
  "a file of the type %s is only ever a download",
  async (mediaType) => {
    const { chat, part } = await withFile(mediaType);
    expect(Object.fromEntries((await chat.call("GET", routeOf(part))).headers)).toMatchObject({
      "content-type": "application/octet-stream",
      "content-disposition": "attachment",
      "content-security-policy": "default-src 'none'; sandbox",
      "x-content-type-options": "nosniff",
    });
  },
);

test("the file route needs read", async () => {
  const { chat, part } = await withFile("image/png", { authorize: (_: any, { action }: any) => action !== "read" });
  expect(await refusal(chat.call("GET", routeOf(part)))).toEqual([403, "forbidden"]);
});

test("a send may repeat a reference of its own conversation, and no other", async () => {
  const { chat, at, part, model } = await withFile();
  const forged = { ...part, url: part.url.replace(/[0-9a-f]{8}/, "00000000") };
  await eventsOf(at("other").send("hi"));
  for (const [each, reference] of [
    [at("other"), part],
    [chat, forged],
  ]) {
    expect(await refusal(each.call("GET", routeOf(reference)))).toEqual([404, "not-found"]);
    expect(await refusal(each.send([reference]))).toEqual([400, "bad-request"]);
    expect(await refusal(each.call("POST", "/steer", { input: [reference] }))).toEqual([400, "bad-request"]);
  }
  await eventsOf(chat.send([part]));
  expect(model.requests.at(-1)!.messages.at(-1)!.content).toMatchObject([file("image/png")]);
});

test("every front end is told of a file that the model did not get", async () => {
  const files = memoryFiles();
  const { chat } = await withFile("image/png", { files, protocols: [aiSdk(), agUi()] });
  await files.delete("c");
  const [, reply] = messagesIn(await eventsOf(chat.send("and?")));
  expect(reply.omitted).toMatchObject([{ messageId: (await chat.standing()).messages[0].id }]);
  const post = async (route: string, message: object) =>
    (await chat.call("POST", route, { messages: [message] })).text();
  expect(await post("/ai-sdk", { id: "a", role: "user", parts: [{ type: "text", text: "a" }] })).toContain(
    "data-omitted",
  );
  expect(await post("/ag-ui", { id: "b", role: "user", content: "b" })).toContain('"name":"omitted"');
});

test("the AI SDK's page gets a link to a file, and may send it back", async () => {
  const { chat, serve, part } = await withFile("image/png", { protocols: [aiSdk()] });
  const [message] = (await (await chat.call("GET", "/ai-sdk")).json()).messages;
  expect(await (await serve(new Request(new URL(message.parts[0].url, "http://localhost")))).text()).toBe("bytes");
  await (await chat.call("POST", "/ai-sdk", { messages: [message], trigger: "regenerate-message" })).text();
  expect((await chat.standing()).messages).toMatchObject([{ content: [part] }, { role: "assistant" }]);
});

test("sources in a tool's result reach every front end as citations", async () => {
  const source = { type: "source", url: "https://example.com/a", title: "A" } as const;
  const execute = vi.fn(() => toolResult({ content: ["Found", source] }));
  const tools = { search: tool({ description: "Search", input: z.object({}), execute }) };
  const { chat } = setUp({ agent: agent({ model: obedientModel(["search"]), tools }), protocols: [aiSdk(), agUi()] });
  const post = async (route: string, message: object) =>
    (await chat.call("POST", route, { messages: [message] })).text();
  const cited = /"type":"source-url","sourceId":"[^"]+","url":"https:\/\/example.com\/a","title":"A"/;
  expect(await post("/ai-sdk", { id: "a", role: "user", parts: [{ type: "text", text: "search" }] })).toMatch(cited);
  expect(await (await chat.call("GET", "/ai-sdk")).text()).toMatch(cited);
  expect(await post("/ag-ui", { id: "b", role: "user", content: "search" })).toContain('"name":"source"');
  expect((await chat.standing()).messages[2].content).toContainEqual(source);
});
