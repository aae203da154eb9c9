import { agent } from "isolane";
import { openaiResponses } from "isolane/openai";
import { fakeProvider } from "isolane/testing";
import { describe, expect, test } from "vitest";
import * as z from "zod";
import { apiKey, ask, echo, guarded, serve, sse } from "../wire/support.ts";

const completed = { type: "response.completed", response: {} };
const event = (type: string, fields: object) => ({ type: `response.${type}`, ...fields });
const done = (...items: object[]) =>
  items.map((item, output_index) => event("output_item.done", { item, output_index }));
const read = (...events: unknown[]) => ask(openaiResponses("m", { apiKey, fetch: serve(sse(...events)) }));
const message = (text: string, more = {}) => ({
  type: "message",
  id: "msg_1",
  content: [{ type: "output_text", text }],
  ...more,
});
const thought = { type: "reasoning", id: "rs_1", summary: [], encrypted_content: "sealed" };
const search = { type: "web_search_call", id: "ws_1", status: "completed", action: { query: "q" } };

/** The items that stand for a reply in the next request. */
async function replayed(items: object[], baseURL?: string) {
  const history = JSON.parse(JSON.stringify((await read(...done(...items), completed)).result.messages));
  let input: object[] = [];
  const fetch = async (_: string, init: RequestInit) => {
    ({ input } = JSON.parse(init.body as string));
    return new Response(sse(completed));
  };
  await agent({ model: openaiResponses("m", { apiKey, baseURL, fetch }) }).run("On", { history });
  return input.slice(1, -1);
}

test("asks for encrypted reasoning, stores nothing, and sends the reasoning back in its place", async () => {
  const fake = fakeProvider([{ reasoning: "Hm", text: "Wait", calls: [{ name: "echo" }] }, "Done"]);
  await agent({ model: openaiResponses("gpt-5", { apiKey, fetch: fake.fetch }), tools: { echo } }).run("Hi");
  expect(fake.requests[1]?.body).toMatchObject({
    store: false,
    include: ["reasoning.encrypted_content"],
    tools: [{ name: "echo", strict: false }],
    input: [
      { role: "user" },
      { type: "reasoning", encrypted_content: expect.any(String) },
      { type: "message", id: expect.stringMatching(/^msg_/) },
      { type: "function_call", id: expect.stringMatching(/^fc_/) },
      { type: "function_call_output" },
    ],
  });
});

test("provider-run items and phases go back to their own server only", async () => {
  const items = [thought, search, message("Found", { phase: "final_answer" })];
  expect(await replayed(items)).toMatchObject([thought, search, { id: "msg_1", phase: "final_answer" }]);
  expect(await replayed(items, "https://other.test")).toEqual([
    { type: "message", role: "assistant", content: "Found" },
  ]);
});

test("reasoning with nothing after it is left out", async () => {
  expect(await replayed([thought])).toEqual([]);
  expect(await replayed([message("Hi"), thought])).toMatchObject([{ content: "Hi" }]);
});

test("reasoning that cannot be replayed takes the ids and provider-run items after it along", async () => {
  const bare = { ...thought, encrypted_content: null };
  expect(await replayed([bare, search, message("Hi")])).toEqual([
    { type: "message", role: "assistant", content: "Hi" },
  ]);
});

test("open reasoning text goes back", async () => {
  const open = { type: "reasoning", id: "r", summary: [], content: [{ type: "reasoning_text", text: "Hm" }] };
  expect((await replayed([open, message("Hi")]))[0]).toEqual(open);
});

test("a provider's call that nobody answered is left out", async () => {
  const shell = { type: "shell_call", id: "sh_1", call_id: "c" };
  const output = { type: "shell_call_output", id: "sho_1", call_id: "c" };
  expect(await replayed([thought, shell])).toEqual([]);
  expect(await replayed([thought, shell, output])).toEqual([thought, shell, output]);
});

test("stale reasoning is left out on one further try, and from then on", async () => {
  const { result } = await read(...done(thought, message("Hi")), completed);
  const fake = fakeProvider([{ reasoning: "New", text: "One" }, "Two"]);
  const assistant = agent({ model: openaiResponses("m", { apiKey, fetch: fake.fetch }), retries: 0 });
  const first = await assistant.run("On", { history: result.messages });
  const second = await assistant.run("On", { history: first.messages });
  expect([second.text, fake.refusals.length, fake.requests.length]).toEqual(["Two", 1, 3]);
  expect(JSON.stringify(fake.requests[2]?.body).match(/"type":"reasoning"/g)).toHaveLength(1);
});

test("with no output_index, items are told apart by id, even when all close at the end", async () => {
  const calls = ["a", "b"].map((call_id) => ({
    type: "function_call",
    call_id,
    name: "f",
    arguments: `{"id":"${call_id}"}`,
  }));
  const got = await read(
    event("output_item.added", { item: message("") }),
    event("output_text.delta", { item_id: "msg_1", delta: "Hi" }),
    ...calls.map((item) => event("output_item.added", { item: { ...item, arguments: "" } })),
    ...calls.map((item) => event("function_call_arguments.delta", { item_id: item.call_id, delta: item.arguments })),
    ...[message("Hi"), ...calls].map((item) => event("output_item.done", { item })),
    completed,
  );
  expect([got.text, got.streamed("text")]).toEqual(["Hi", "Hi"]);
  expect(got.calls).toEqual(["a", "b"].map((id) => ({ id, name: "f", input: { id } })));
});

test("with neither an index nor steady ids, nothing is doubled", async () => {
  const got = await read(
    event("output_item.added", { item: message("", { id: "1" }) }),
    event("output_text.delta", { item_id: "2", delta: "Hi" }),
    event("output_item.done", { item: message("Hi", { id: "3" }) }),
    completed,
  );
  expect([got.text, got.streamed("text")]).toEqual(["Hi", "Hi"]);
});

test("items that come only in the closing event are read", async () => {
  const call = { type: "function_call", call_id: "a", name: "f", arguments: "{}" };
  const closing = event("completed", { response: { output: [message("Hi"), call] } });
  for (const before of [[], [event("output_text.delta", { output_index: 0, delta: "H" })], done(message("Hi"))])
    expect(await read(...before, closing)).toMatchObject({ text: "Hi", calls: [{ id: "a" }] });
});

test("when only a later item of a kind was closed, the closing event fills in the earlier one", async () => {
  const calls = ["a", "b"].map((id) => ({
    type: "function_call",
    id,
    call_id: id,
    name: id,
    arguments: `{"${id}":1}`,
  }));
  const got = await read(
    ...calls.map((item, output_index) =>
      event("output_item.added", { item: { ...item, arguments: "" }, output_index }),
    ),
    event("output_item.done", { item: calls[1], output_index: 1 }),
    event("completed", { response: { output: calls } }),
  );
  expect(got.calls).toEqual(["a", "b"].map((id) => ({ id, name: id, input: { [id]: 1 } })));
});

test("a cited file is a source", async () => {
  const content = [{ text: "Hi", annotations: [{ type: "file_citation", filename: "a.txt" }] }];
  expect((await read(...done(message("", { content })), completed)).sources).toEqual([
    { type: "source", title: "a.txt" },
  ]);
});

test.each([
  [event("incomplete", { response: { incomplete_details: { reason: "content_filter" } } }), "refusal"],
  [event("incomplete", { response: {} }), "length"],
  [event("failed", { response: { error: { code: "server_error", message: "No" } } }), "error"],
  [event("failed", {}), "error"],
  ["[DONE]", "error"],
])("the ending %j means %s", async (ending, finish) => {
  expect((await read(...done(message("Hi")), ending)).reply.finish).toBe(finish);
});

describe("a reply with several messages", () => {
  const note = message('{"city":"checking"}', { id: "msg_1", phase: "commentary" });
  const answer = message('{"city":"Bergen"}', { id: "msg_2", phase: "final_answer" });
  const streamed = (...items: any[]) =>
    items.flatMap((item, output_index) => [
      event("output_item.added", { output_index, item: { ...item, content: [] } }),
      event("output_text.delta", { output_index, delta: item.content[0].text }),
      event("output_item.done", { output_index, item }),
    ]);
  const withOutput = (events: object[]) =>
    ask(openaiResponses("m", { apiKey, fetch: serve(sse(...events, completed)) }), {
      output: z.object({ city: z.string() }),
    });

  test("has a blank line between them, and goes back as it came", async () => {
    const got = await read(...streamed(note, answer), completed);
    expect([got.text, got.streamed("text")]).toEqual(Array(2).fill('{"city":"checking"}\n\n{"city":"Bergen"}'));
    expect(await replayed([note, answer])).toMatchObject([
      { content: '{"city":"checking"}' },
      { content: '{"city":"Bergen"}' },
    ]);
  });

  test("gives output from the answer alone, also while it streams, and keeps its commentary", async () => {
    const { result, events } = await withOutput(streamed(note, answer));
    expect(result.output).toEqual({ city: "Bergen" });
    expect(JSON.stringify(events.filter(({ type }) => type === "output"))).not.toContain("checking");
    const fake = fakeProvider(["Ok"]);
    await ask(openaiResponses("m", { apiKey, fetch: fake.fetch }), { history: result.messages });
    expect((fake.requests[0]!.body as any).input.slice(1, 3)).toMatchObject([
      { phase: "commentary" },
      { phase: "final_answer" },
    ]);
  });

  test.each([
    ["commentary after the answer", [answer, note]],
    ["no phases", [message("Let me see."), message('{"city":"Bergen"}', { id: "msg_2" })]],
    ["the answer twice", [answer, { ...answer, id: "msg_3" }]],
  ])("gives output with %s", async (_, items) => {
    expect((await withOutput(streamed(...items))).result.output).toEqual({ city: "Bergen" });
  });
});

test("summaries of reasoning are paragraphs, streamed or whole", async () => {
  const summary = ["**One**", "**Two**"].map((text) => ({ type: "summary_text", text }));
  const deltas = summary.map(({ text }, summary_index) =>
    event("reasoning_summary_text.delta", { output_index: 0, summary_index, delta: text }),
  );
  for (const before of [deltas, []]) {
    const got = await read(...before, ...done({ ...thought, summary }), completed);
    expect([got.reasoning, got.streamed("reasoning")]).toEqual(Array(2).fill("**One**\n\n**Two**"));
  }
});

test("a program goes back with its calls, their results and its later output", async () => {
  const program = { type: "program", id: "cm_1", call_id: "p", code: "await tools.echo({})", fingerprint: "f" };
  const caller = { type: "program", caller_id: "p" };
  const call = (call_id: string) => ({ type: "function_call", call_id, name: "echo", arguments: "{}", caller });
  const output = { type: "program_output", id: "cmo_1", call_id: "p", result: "{}", status: "completed" };
  const replies = [[program, call("a")], [call("b")], [output, message("Done")]];
  const server = guarded(["Ok"], (_, at) => replies[at] && new Response(sse(...done(...replies[at]), completed)));
  const providerTools = [{ type: "programmatic_tool_calling" }];
  const assistant = agent({
    model: openaiResponses("m", { apiKey, providerTools, fetch: server.fetch }),
    tools: { echo },
  });
  await assistant.run("On", { history: (await assistant.run("Go")).messages });
  const result = { type: "function_call_output", caller };
  const { input, tools } = server.bodies[3];
  expect(input.slice(1, -2)).toMatchObject([program, call("a"), result, call("b"), result, output]);
  expect([server.refusals, tools[0].allowed_callers]).toEqual([[], ["direct", "programmatic"]]);
});
