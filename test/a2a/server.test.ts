import { ListTasksRequest, SendMessageRequest, StreamResponse, Task } from "@a2a-js/sdk";
import { TaskNotCancelableError, TaskNotFoundError } from "@a2a-js/sdk/errors";
import { describe, expect, test, vi } from "vitest";
import { z } from "zod";
import { a2aHandler } from "../../src/a2a/index.ts";
import { AgentError, agent, subagent, textOf, tool } from "../../src/core/index.ts";
import { memoryStore, session } from "../../src/session/index.ts";
import { type Script, scriptedModel } from "../../src/testing/index.ts";
import { ORIGIN, officialClient, say } from "./official.ts";

const card = { name: "Billing", description: "Refunds orders." };
const refundCall = { calls: [{ id: "c1", name: "refund", input: { order: 7 } }] };
const approve = (task, callId = "c1") =>
  say([{ data: { answers: [{ callId, approved: true }] } }], { taskId: task.id });
const json = (task): any => Task.toJSON(task);
const stateOf = (task) => json(task).status.state.replace("TASK_STATE_", "");
const ref = ({ id }) => ({ id, tenant: "", metadata: undefined });

async function setUp(script: Script, { agentOptions = {}, ...options }: any = {}) {
  const refunds: unknown[] = [];
  const errors: unknown[] = [];
  const input = z.object({ order: z.number() });
  const refund = tool({
    description: "Refunds.",
    input,
    needsApproval: true,
    execute: (_, { app }) => refunds.push(app),
  });
  const ask = tool({ description: "Asks the user.", input: z.object({}) });
  const model = scriptedModel(script);
  const clerk = agent({ model, tools: { refund, ask }, instructions: "SECRET PROMPT", retries: 0, ...agentOptions });
  const store = memoryStore();
  const serve = () =>
    a2aHandler({
      agent: clerk,
      store,
      card,
      authorize: (request) => ({ caller: request.headers.get("x-user") }),
      app: ({ caller }) => caller,
      onError: (error) => errors.push(error),
      ...options,
    });
  const handle = serve();
  const client = await officialClient(handle);
  const send = (...args: Parameters<typeof say>) => client.sendMessage(say(...args)) as Promise<Task>;
  const stored = ({ contextId }) => session(clerk, { store, id: contextId });
  return { handle, serve, client, send, stored, model, store, refunds, errors };
}

async function collect(stream: AsyncIterable<StreamResponse>) {
  const all: any[] = [];
  for await (const each of stream) all.push(StreamResponse.toJSON(each));
  return all;
}

/** The answer's text, as a client that follows `append` has it. */
const shownText = (updates) =>
  updates
    .flatMap((each) => each.artifactUpdate ?? [])
    .reduce((text, { append, artifact }) => (append ? text : "") + artifact.parts[0].text, "");

const post = (handle, body, headers = {}) =>
  handle(new Request(ORIGIN, { method: "POST", body, headers: { "content-type": "application/json", ...headers } }));

describe("tasks", () => {
  test("the card places the agent where it was asked for, and tells nothing of its prompt", async () => {
    const { handle } = await setUp([]);
    const served = await (await handle(new Request(`${ORIGIN}/billing/.well-known/agent-card.json`))).json();
    expect(served).toMatchObject({ ...card, supportedInterfaces: [{ url: `${ORIGIN}/billing` }] });
    expect(JSON.stringify(served)).not.toContain("SECRET");
  });

  test("a context is a session, and each message in it a task that another server can read", async () => {
    const { send, stored, serve, model } = await setUp(["One", "Two"]);
    const first = await send("Hi");
    const second = await send("More", { contextId: first.contextId });
    expect(json(second)).toMatchObject({ artifacts: [{ parts: [{ text: "Two" }] }] });
    expect(model.requests[1].messages.map(textOf)).toEqual(["Hi", "One", "More"]);
    expect(await stored(first).messages()).toHaveLength(4);

    const other = await officialClient(serve());
    expect(json(await other.getTask(ref(first)))).toMatchObject({
      status: { state: "TASK_STATE_COMPLETED" },
      artifacts: [{ parts: [{ text: "One" }] }],
      history: [{ role: "ROLE_USER" }, { role: "ROLE_AGENT" }],
    });
    expect((await other.getTask({ ...ref(first), historyLength: 0 })).history).toEqual([]);
    const list = (more) =>
      other.listTasks(ListTasksRequest.fromJSON({ contextId: first.contextId, pageSize: 1, ...more }));
    const page = await list({});
    const next = await list({ pageToken: page.nextPageToken });
    expect([...page.tasks, ...next.tasks].map(({ id }) => id)).toEqual([second.id, first.id]);
    expect(next.nextPageToken).toBe("");
  });

  test("text streams as one artifact, which a retry begins anew", async () => {
    const broken = { text: "Wrong start", error: new AgentError("network", "x", { retryAfterMs: 0 }) };
    const { client } = await setUp([broken, "The right answer"], { agentOptions: { retries: 1 } });
    const updates = await collect(client.sendMessageStream(say("Hi")));
    expect(updates[0].task.status.state).toBe("TASK_STATE_WORKING");
    expect(updates.length).toBeGreaterThan(5);
    expect(shownText(updates)).toBe("The right answer");
    expect(updates.at(-2).artifactUpdate.lastChunk).toBe(true);
    expect(updates.at(-1).statusUpdate.status.state).toBe("TASK_STATE_COMPLETED");
  });

  test("structured output is a data part", async () => {
    const { send, client } = await setUp(['{"total":3}'], {
      agentOptions: { output: z.object({ total: z.number() }) },
    });
    const task = await send("Sum");
    for (const each of [task, await client.getTask(ref(task))]) {
      expect(json(each).artifacts[0].parts).toMatchObject([{ data: { total: 3 } }]);
    }
  });

  test("bytes, links and data reach the model", async () => {
    const { send, model } = await setUp(["Seen"]);
    const link = { url: "https://files.test/a.pdf", mediaType: "application/pdf" };
    await send([{ raw: "AQID", mediaType: "image/png", filename: "a.png" }, link, { data: { a: 1 } }]);
    expect(model.requests[0].messages[0].content).toEqual([
      { type: "file", url: "data:image/png;base64,AQID", mediaType: "image/png", name: "a.png" },
      { type: "file", ...link },
      { type: "text", text: '{"a":1}' },
    ]);
  });

  test("a message that is repeated in its context runs once", async () => {
    const { send, model } = await setUp(["Once"]);
    const fields = { messageId: "m é", contextId: "a/b:c" };
    expect((await send("Hi", fields)).id).toBe((await send("Hi", fields)).id);
    expect(model.requests).toHaveLength(1);
  });

  test("a task outlives its stream, and can be subscribed to", async () => {
    let finish = (_: string) => {};
    const reply = new Promise<string>((resolve) => (finish = resolve));
    const { client } = await setUp(() => reply);
    const stream = client.sendMessageStream(say("Hi"));
    const task = ((await stream.next()).value as StreamResponse).payload.value as Task;
    await stream.return();
    const again = client.resubscribeTask(ref(task));
    expect(stateOf(((await again.next()).value as StreamResponse).payload.value)).toBe("WORKING");
    finish("At last");
    const updates = await collect(again);
    expect(shownText(updates)).toBe("At last");
    expect(updates.at(-1).statusUpdate.status.state).toBe("TASK_STATE_COMPLETED");
    await expect(collect(client.resubscribeTask(ref(task)))).rejects.toThrow(/has ended/);
  });

  test("messages that are sent at once queue, and each task has its own answer", async () => {
    const { send } = await setUp(({ messages }) => `Re: ${textOf(messages.at(-1))}`);
    const tasks = await Promise.all(["a", "b", "c"].map((text) => send(text, { contextId: "c" })));
    expect(tasks.map((task) => json(task).artifacts[0].parts[0].text)).toEqual(["Re: a", "Re: b", "Re: c"]);
  });

  test("a task whose server died is carried on, under its id, by the next that is asked for it", async () => {
    const dying = await setUp([{ stall: true }]);
    const task = await dying.send("Hi", {}, { returnImmediately: true });
    const { client, store } = await setUp(["Recovered"]);
    await store.append(task.contextId, 0, await dying.store.read(task.contextId));
    await expect.poll(async () => stateOf(await client.getTask(ref(task)))).toBe("COMPLETED");
    expect(json(await client.getTask(ref(task))).artifacts[0].parts).toEqual([{ text: "Recovered" }]);
    await dying.client.cancelTask(ref(task));
  });

  test("a silent stream carries comments", async () => {
    const { handle, stored } = await setUp([{ stall: true }], { heartbeatMs: 1 });
    const params = SendMessageRequest.toJSON(say("Hi", { contextId: "c" }));
    const { body } = await post(
      handle,
      JSON.stringify({ jsonrpc: "2.0", id: 1, method: "SendStreamingMessage", params }),
    );
    const reader = body.pipeThrough(new TextDecoderStream()).getReader();
    expect((await reader.read()).value).toContain("TASK_STATE_WORKING");
    expect((await reader.read()).value).toBe(":\n\n");
    await Promise.all([reader.cancel(), stored({ contextId: "c" }).stop()]);
  });

  test("a limit fails the task, and a refusal rejects it", async () => {
    const { send } = await setUp([
      { text: "Half", finish: "length" },
      { text: "No", finish: "refusal" },
    ]);
    const cut = json(await send("Hi"));
    expect(cut.status).toMatchObject({
      state: "TASK_STATE_FAILED",
      message: { parts: [{ text: expect.stringMatching(/length/) }] },
    });
    expect(stateOf(await send("Hi"))).toBe("REJECTED");
  });
});

describe("input-required", () => {
  test("an approved call runs once, as the caller who began the task", async () => {
    const { send, serve, refunds, client } = await setUp([refundCall, "Refunded"]);
    const task = await send("Refund 7");
    expect(stateOf(task)).toBe("INPUT_REQUIRED");
    expect(json(task).status.message.parts[1].data).toEqual({
      pending: [{ type: "approval", call: refundCall.calls[0] }],
    });
    expect(stateOf(await client.getTask(ref(task)))).toBe("INPUT_REQUIRED");

    const manager = await officialClient(serve(), "manager");
    const both = await Promise.allSettled([manager.sendMessage(approve(task)), manager.sendMessage(approve(task))]);
    const done = both.flatMap((each) => (each.status === "fulfilled" ? json(each.value) : []));
    expect(done).toMatchObject([{ id: task.id, status: { state: "TASK_STATE_COMPLETED" } }]);
    expect(refunds).toEqual(["ann"]);
    expect(stateOf(await client.getTask(ref(task)))).toBe("COMPLETED");
  });

  test("authorizeAnswers sees the peer's own request, and can refuse", async () => {
    const asked: unknown[] = [];
    const authorizeAnswers = (request, { answers }) => void asked.push([new URL(request.url).origin, answers]);
    const { send, client, refunds } = await setUp([refundCall, "Done"], { authorizeAnswers });
    await expect(client.sendMessage(approve(await send("Refund 7")))).rejects.toThrow();
    expect([asked, refunds]).toEqual([[[ORIGIN, [{ callId: "c1", approved: true }]]], []]);
  });

  test("words approve nothing, and a denial runs nothing", async () => {
    const { send, refunds } = await setUp([refundCall, "Not refunded"]);
    const { id: taskId } = await send("Refund 7");
    await expect(send("yes", { taskId })).rejects.toThrow(/still waits.*"callId":"c1"/);
    const edited = [{ data: { answers: [{ callId: "c1", approved: true, input: { order: 8 } }] } }];
    await expect(send(edited, { taskId })).rejects.toThrow(/change a call's input/);
    const done = await send([{ data: { answers: [{ callId: "c1", approved: false }] } }], { taskId });
    expect(stateOf(done)).toBe("COMPLETED");
    expect(refunds).toEqual([]);
  });

  test("words are the result of the one call that waits for a result", async () => {
    const { send, model } = await setUp([{ calls: [{ name: "ask" }] }, "Thanks"]);
    await send("Oslo", { taskId: (await send("Weather?")).id });
    expect(textOf(model.requests[1].messages.at(-1))).toBe("Oslo");
  });

  test("a new task in the context cancels the one that waits", async () => {
    const { send, client, refunds } = await setUp([refundCall, "Fine"]);
    const first = await send("Refund 7");
    await send("Never mind", { contextId: first.contextId });
    expect(stateOf(await client.getTask(ref(first)))).toBe("CANCELED");
    await expect(client.sendMessage(approve(first))).rejects.toThrow(/waits for no input/);
    expect(refunds).toEqual([]);
  });
});

describe("cancelling", () => {
  test("stops the run, and the task stays canceled when others follow", async () => {
    const { send, client, model } = await setUp([{ stall: true }, "Next"]);
    const task = await send("Hi", {}, { returnImmediately: true });
    await expect.poll(() => model.requests.length).toBe(1);
    expect(stateOf(await client.cancelTask(ref(task)))).toBe("CANCELED");
    expect(model.requests[0].signal.aborted).toBe(true);
    const next = await send("Again", { contextId: task.contextId });
    expect(stateOf(await client.getTask(ref(task)))).toBe("CANCELED");
    await expect(client.cancelTask(ref(next))).rejects.toThrow(TaskNotCancelableError);
  });

  test("a call whose task was canceled does not run when the conversation is carried on", async () => {
    const { send, client, stored, refunds } = await setUp([refundCall, "Not refunded"]);
    const task = await send("Refund 7");
    await client.cancelTask(ref(task));
    expect(await stored(task).carryOn()).toMatchObject({ status: "completed", pending: [] });
    expect(refunds).toEqual([]);
  });

  test.each(["its own", "a sub-agent's"])("closes %s approval for good, and asks no model", async (whose) => {
    const inner = scriptedModel([refundCall]);
    const refund = tool({ description: "Refunds.", input: z.object({}), needsApproval: true, execute: () => "" });
    const helper = subagent(agent({ model: inner, tools: { refund } }), { description: "Helps." });
    const { send, client, model, stored, errors } = await (whose === "its own"
      ? setUp([refundCall])
      : setUp([{ calls: [{ name: "helper", input: { task: "Go" } }] }], { agentOptions: { tools: { helper } } }));
    const task = await send("Refund 7");
    const { id } = (await stored(task).pending())[0].call;
    expect(stateOf(await client.cancelTask(ref(task)))).toBe("CANCELED");
    expect(await stored(task).pending()).toEqual([]);
    await expect(client.sendMessage(approve(task, id))).rejects.toThrow(/waits for no input/);
    expect([model.requests.length, inner.requests.length, errors]).toEqual([1, whose === "its own" ? 0 : 1, []]);
  });
});

describe("guards", () => {
  test.each([
    ["send", (client) => client.sendMessage(say("Hi"))],
    ["send", (client) => collect(client.sendMessageStream(say("Hi")))],
    ["read", (client, task) => client.getTask(ref(task))],
    ["read", (client, task) => collect(client.resubscribeTask(ref(task)))],
    ["read", (client, { contextId }) => client.listTasks(ListTasksRequest.fromJSON({ contextId }))],
    ["answer", (client, task) => client.sendMessage(approve(task))],
    ["answer", (client, task) => client.cancelTask(ref(task))],
    ["stop", (client, task) => client.cancelTask(ref(task))],
  ])("without `%s` a request gets a 403 and changes nothing (%#)", async (missing, act) => {
    const authorize = (request, { action }) => request.headers.get("x-user") === "ann" || action !== missing;
    const { send, handle, stored, model, refunds } = await setUp([refundCall], { authorize });
    const task = await send("Refund 7");
    const spied = vi.fn(handle);
    const eve = await officialClient(spied, "eve");
    await expect(act(eve, task)).rejects.toThrow();
    const { status } = await spied.mock.results.at(-1).value;
    expect([status, model.requests.length, refunds]).toEqual([403, 1, []]);
    expect(await stored(task).pending()).toHaveLength(1);
  });

  test("`newContextId` lets `authorize` tell whose a new conversation is", async () => {
    const { send } = await setUp(["Hello"], {
      newContextId: (request) => `${request.headers.get("x-user")}:1`,
      authorize: (request, { id }) => id.startsWith(`${request.headers.get("x-user")}:`),
    });
    expect((await send("Hi")).contextId).toBe("ann:1");
  });

  test("a peer sees no system message, reasoning or private error", async () => {
    const script = ["Hello", { reasoning: "SECRET THOUGHT", error: new AgentError("provider", "SECRET KEY") }, "Later"];
    const { client, stored, send, errors } = await setUp(script);
    const contextId = "c";
    await stored({ contextId }).run([
      { role: "user", content: "Hi" },
      { role: "system", content: "SECRET NOTE" },
    ]);
    const updates = await collect(client.sendMessageStream(say("Go", { contextId })));
    expect(updates.at(-1).statusUpdate.status.state).toBe("TASK_STATE_FAILED");
    await send("Again", { contextId });
    const { tasks } = await client.listTasks(
      ListTasksRequest.fromJSON({ contextId, historyLength: 9, includeArtifacts: true }),
    );
    expect(tasks.map(stateOf)).toEqual(["COMPLETED", "FAILED", "COMPLETED"]);
    expect(JSON.stringify([updates, tasks])).not.toContain("SECRET");
    expect(errors).toMatchObject([{ message: expect.stringMatching(/SECRET KEY/) }]);
  });

  test("the words of a failing store go to onError only", async () => {
    const store = { ...memoryStore(), read: () => Promise.reject(new Error("SECRET DSN")) };
    const { client, errors } = await setUp([], { store });
    const error = await client.getTask(ref({ id: "a:b" })).catch((thrown) => thrown);
    expect(error.message).toMatch(/went wrong/);
    expect(error.message).not.toContain("SECRET");
    expect(errors).toHaveLength(1);
  });

  test.each(["nonsense", "a:b", "%:%"])("the task %j is not found", async (id) => {
    await expect((await setUp([])).client.getTask(ref({ id }))).rejects.toThrow(TaskNotFoundError);
  });

  const call = (message: object) =>
    JSON.stringify({
      jsonrpc: "2.0",
      id: 1,
      method: "SendMessage",
      params: { message: { messageId: "m", role: "ROLE_USER", parts: [{ text: "Hi" }], ...message } },
    });
  test.each([
    ["{", {}, 400, -32700],
    ["[]", {}, 400, -32600],
    [call({}), { "content-type": "text/plain" }, 415, -32600],
    [call({ parts: [{ text: "x".repeat(2000) }] }), {}, 413, -32600],
    [call({}), { "a2a-version": "0.3" }, 200, -32009],
    [call({ role: "ROLE_AGENT" }), {}, 200, -32602],
    [call({ messageId: "" }), {}, 200, -32602],
    [call({ contextId: ".." }), {}, 200, -32602],
    [call({ parts: [] }), {}, 200, -32602],
    [call({ parts: [null] }), {}, 200, -32602],
    [call({ parts: [{ url: "file:///a.txt", mediaType: "text/plain" }] }), {}, 200, -32602],
  ])("bad request %# is refused, and stores nothing", async (body, headers, status, code) => {
    const { handle, store } = await setUp([], { maxBodyBytes: 1000 });
    const response = await post(handle, body, headers);
    expect([response.status, (await response.json()).error.code]).toEqual([status, code]);
    expect(await store.list()).toEqual([]);
  });

  test("only the origins in `cors` may read its answers", async () => {
    const { handle } = await setUp(() => "Hi", { cors: { origin: "https://app.test" } });
    const allowed = async (origin) =>
      (await post(handle, call({}), { origin })).headers.get("access-control-allow-origin");
    expect([await allowed("https://app.test"), await allowed("https://other.test")]).toEqual([
      "https://app.test",
      null,
    ]);
  });

  test("it is not made without `authorize` or a card", async () => {
    await expect(setUp([], { authorize: undefined })).rejects.toThrow(/"authorize"/);
    await expect(setUp([], { card: { name: "A" } })).rejects.toThrow(/"description" in the card/);
  });
});
