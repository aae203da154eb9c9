import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { agent, tool } from "isolane";
import { anthropic } from "isolane/anthropic";
import { gemini } from "isolane/gemini";
import { openaiChat, openaiResponses } from "isolane/openai";
import { expect } from "vitest";
import * as z from "zod";
import { findShared } from "../support/setup.ts";

/** A fake or a canned server will do as the options. */
const connected = ({ requests, refusals, open, bodies, ...options }) => ({ apiKey: "test-key", ...options });

export const adapters = {
  chat: (options) => openaiChat("gpt-5", connected(options)),
  responses: (options) => openaiResponses("gpt-5", connected(options)),
  anthropic: (options) => anthropic("claude-sonnet-5", connected(options)),
  gemini: (options) => gemini("gemini-3-flash-preview", connected(options)),
};
export const protocols = Object.keys(adapters);

export const echo = tool({
  description: "Says it back",
  input: z.object({ say: z.string().optional() }),
  execute: ({ say = "" }) => say,
});

export const viaJson = (value) => JSON.parse(JSON.stringify(value));
export const sse = (...events) => events.map((event) => `data: ${JSON.stringify(event)}\n\n`).join("");
export const file = (mediaType, data = "AAAA") => ({
  type: "file",
  mediaType,
  url: `data:${mediaType};base64,${data}`,
});

/** A `fetch` that gives these replies in turn, and the last for ever: a body, a list of its pieces, or a Response. */
export function canned(...replies) {
  const bodies = [];
  async function fetch(_url, init) {
    const reply = replies[Math.min(bodies.push(JSON.parse(init.body)), replies.length) - 1];
    if (reply instanceof Response) return reply;
    const pieces = [reply].flat().map((piece) => (typeof piece === "string" ? Buffer.from(piece) : piece));
    return new Response(ReadableStream.from(pieces));
  }
  return { fetch, bodies };
}

export const cut = (bytes, size) =>
  Array.from({ length: Math.ceil(bytes.length / size) }, (_, at) => bytes.subarray(at * size, (at + 1) * size));

export function recordings(protocol) {
  const folder = findShared(`wire/${protocol}`);
  return (folder ? readdirSync(folder) : [])
    .filter((name) => name.endsWith(".sse"))
    .map((name) => ({
      name,
      bytes: readFileSync(join(folder, name)),
      expected: JSON.parse(readFileSync(join(folder, name.replace(/sse$/, "json")), "utf8")),
    }));
}

/** Runs one step on a recording, and compares it with the expected reading. */
export async function expectReading(protocol, pieces, expected) {
  const streamed = { text: "", reasoning: "" };
  const result = await agent({ model: adapters[protocol](canned(pieces)), maxSteps: 1, retries: 0 }).run("Hello", {
    onEvent({ type, text }) {
      if (type in streamed) streamed[type] += text;
    },
  });
  const reply = result.messages[1];
  const parts = (type) => reply.content.filter((part) => part.type === type);
  const joined = (type) => parts(type).reduce((all, { text }) => all + text, "");
  const { text, reasoning, calls, finish, usage } = expected;
  expect({ text: joined("text"), reasoning: joined("reasoning") }).toEqual({ text, reasoning });
  expect(streamed).toEqual({ text, reasoning });
  expect(parts("tool-call").map(({ id, name, input }) => ({ id, name, input }))).toEqual(
    calls.map((call) => ({ ...call, id: call.id ?? expect.any(String) })),
  );
  expect(reply.finish).toBe(finish);
  expect(reply.usage).toMatchObject(usage);
  return result;
}
