import { type ChildProcess, spawn } from "node:child_process";
import { once } from "node:events";
import { agent, type Middleware, textOf, tool } from "isolane";
import { anthropic } from "isolane/anthropic";
import { openaiChat, openaiResponses } from "isolane/openai";
import { afterAll, assert, beforeAll, describe, expect, expectTypeOf, test, vi } from "vitest";
import * as z from "zod";
import { freePort } from "../support/e2e.ts";
import { findShared } from "../support/setup.ts";

const serve = findShared("llama/serve");

// The model is untrained, so each reply is dictated: sampling is greedy, and biases rank the tokens. The server's own
// grammar, parser and stream do the rest.
const [END, TOOL_CALL] = [2, 300];
const greedy = (fields: object = {}) => ({ temperature: 0, seed: 1, ...fields });
const endless = greedy({ logit_bias: [["a", 50]] });
/** Each use costs a token 0.1, and the prompt holds two ends. So the end wins after exactly two calls. */
const twoCalls = greedy({
  parallel_tool_calls: true,
  logit_bias: [
    [END, 20],
    [TOOL_CALL, 20.45],
  ],
  frequency_penalty: 0.1,
  repeat_last_n: 4096,
});

const input = z.object({ on: z.boolean() });
const lamp = tool({ description: "Switches the lamp", input, execute: () => "Switched." });

describe.skipIf(!serve)("llama.cpp", () => {
  let server: ChildProcess;
  let baseURL: string;

  beforeAll(async () => {
    const port = await freePort();
    baseURL = `http://127.0.0.1:${port}/v1`;
    server = spawn(serve!, [String(port)], { stdio: "ignore" });
    await vi.waitUntil(
      async () => {
        if (server.exitCode !== null) throw new Error(`The server ended with status ${server.exitCode}.`);
        return (await fetch(`${baseURL}/health`).catch(() => undefined))?.ok;
      },
      { timeout: 280_000, interval: 100 },
    );
  }, 300_000);

  afterAll(async () => {
    if (server.exitCode === null && server.kill("SIGKILL")) await once(server, "exit");
  });

  const adapters = [
    ["chat", openaiChat],
    ["responses", openaiResponses],
    ["messages", anthropic],
  ] as const;

  describe.each(adapters.slice(0, 2))("%s", (protocol, adapter) => {
    const model = (body: object) => adapter("noise", { baseURL, body: { ...body } });

    test("runs two calls side by side, and takes their results", async () => {
      let started = 0;
      let open = () => {};
      const bothRunning = new Promise<void>((resolve) => (open = resolve));
      const execute = async () => {
        if (++started === 2) open();
        await bothRunning;
        return "Switched.";
      };
      let step = 0;
      const result = await agent({
        model: adapter("noise", { baseURL, body: () => (step++ === 0 ? twoCalls : greedy()) }),
        tools: { lamp: { ...lamp, execute, timeoutMs: 5000 } },
        settings: { toolChoice: "required" },
      }).run("Switch the lamp twice.");

      expect(result).toMatchObject({ status: "completed", steps: 2 });
      expect(result.messages.map((message) => ("status" in message ? message.status : message.role))).toEqual([
        "user",
        "assistant",
        "ok",
        "ok",
        "assistant",
      ]);
      expect(result.usage.input).toBeGreaterThan(100);
      expect(result.usage.output).toBeGreaterThan(50);
    });

    test("a run stopped in mid-stream can be continued", async () => {
      const stop = new AbortController();
      const first = await agent({ model: model(endless) }).run("Talk.", {
        signal: stop.signal,
        onEvent: ({ type }) => void (type === "text" && stop.abort()),
      });
      expect(first).toMatchObject({ status: "aborted", text: expect.stringMatching(/^a{1,399}$/) });

      const history = JSON.parse(JSON.stringify(first.messages));
      const second = await agent({ model: model(greedy()) }).run("Go on.", { history });
      expect(second.status).toBe("completed");
      expect(textOf(second.messages[1])).toBe(first.text);
    });

    test("a reply cut at the output limit is no success", async () => {
      const result = await agent({ model: model(endless), settings: { maxOutputTokens: 5 } }).run("Talk.");
      expect(result).toMatchObject({ status: "limit", limit: "length", text: "aaaaa" });
    });

    // Responses passes over its own field for a schema, and an untrained model cannot follow the prompt.
    const grammar = protocol === "chat" ? {} : { json_schema: z.toJSONSchema(input) };

    test("gives structured output after a tool call", async () => {
      let step = 0;
      const result = await agent({
        model: adapter("noise", { baseURL, body: () => (step++ === 0 ? greedy() : greedy(grammar)) }),
        tools: { lamp },
        settings: { toolChoice: "required" },
        output: input,
      }).run("Switch the lamp, and report.");
      expect(result.messages[2]).toMatchObject({ role: "tool", status: "ok" });
      expect(result).toMatchObject({ status: "completed", steps: 2, output: { on: expect.any(Boolean) } });
    });
  });

  // This endpoint drops a request's bias, grammar and output schema. What can be dictated is a forced call, whose input
  // the server holds to the tool's schema, and an empty answer.
  describe("messages", () => {
    const caller = () =>
      agent({
        model: anthropic("noise", { baseURL, body: greedy() }),
        tools: { lamp },
        settings: { toolChoice: "required" },
      });

    test("runs a call, and takes its result", async () => {
      const result = await caller().run("Switch the lamp.");
      expect(result).toMatchObject({ status: "completed", steps: 2 });
      expect(result.messages[2]).toMatchObject({ role: "tool", status: "ok" });
    });

    test("a run stopped inside a call can be continued", async () => {
      const stop = new AbortController();
      const first = await caller().run("Switch the lamp.", {
        signal: stop.signal,
        onEvent: ({ type }) => void (type === "tool-input" && stop.abort()),
      });
      expect([first.status, first.messages.length]).toEqual(["aborted", 1]);
      expect((await caller().run("Go on.", { history: first.messages })).status).toBe("completed");
    });

    test("gives structured output after a tool call, through a tool that ends the run", async () => {
      const output = z.object({ room: z.enum(["hall", "porch"]), lit: z.boolean() });
      const report = tool({
        description: "Gives the answer",
        input: output,
        endsRun: true,
        execute: (answer) => answer,
      });
      // The server reads a choice by name as "any tool", and an untrained model would pick the same one for ever.
      const inTurn: Middleware = {
        model(request, next) {
          const due = request.messages.at(-1)?.role === "tool" ? "report" : "lamp";
          return next({ ...request, tools: request.tools.filter(({ name }) => name === due) });
        },
      };
      const result = await agent({
        model: anthropic("noise", { baseURL, body: greedy() }),
        tools: { lamp, report },
        settings: { toolChoice: { name: "report" } },
        middleware: [inTurn],
        output,
      }).run("Switch the lamp, and report.");

      assert(result.status === "completed", `The run ended as ${result.status}.`);
      expect(result.messages.slice(1)).toMatchObject([
        { role: "assistant" },
        { role: "tool", name: "lamp", status: "ok" },
        { role: "assistant", content: [{ type: "tool-call", name: "report", input: result.output }] },
        { role: "tool", name: "report", status: "ok" },
      ]);
      expect(result.output).toEqual({ room: expect.stringMatching(/^(hall|porch)$/), lit: expect.any(Boolean) });
      expectTypeOf(result.output).toEqualTypeOf<{ room: "hall" | "porch"; lit: boolean }>();
    });

    test("takes a request for structured output, and an answer that is no JSON fails the run", async () => {
      const error = await caller()
        .run("Switch the lamp, and report.", { output: input })
        .catch((thrown) => thrown);
      expect(error.code).toBe("output");
      expect(error.result.messages[2]).toMatchObject({ role: "tool", status: "ok" });
    });
  });

  describe.each(adapters)("%s", (_, adapter) => {
    const model = (body: object) => adapter("noise", { baseURL, body: { ...body } });

    test("an image that the model cannot take gives way to a note", async () => {
      const image = { type: "file", url: "data:image/png;base64,iVBORw0KGgo=" } as const;
      expect((await agent({ model: model(greedy()) }).run(["Look.", image])).status).toBe("completed");
    });

    test("context overflow has its own code", async () => {
      const run = agent({ model: model(greedy()) }).run("a".repeat(9000));
      await expect(run).rejects.toMatchObject({ code: "context-overflow", retryable: false, httpStatus: 400 });
    });
  });

  test.each([openaiChat, openaiResponses])("%o, told the server, gets a tool by name and a schema", async (adapter) => {
    const model = adapter("noise", { baseURL, server: "llamacpp", body: greedy() });
    const tools = { other: lamp, lamp, last: lamp };
    const called = await agent({ model, tools, settings: { toolChoice: { name: "lamp" } } }).run("Switch it.");
    expect(called.messages[2]).toMatchObject({ name: "lamp", status: "ok" });
    expect((await agent({ model, output: input }).run("Report.")).output).toEqual({ on: expect.any(Boolean) });
  });
});
