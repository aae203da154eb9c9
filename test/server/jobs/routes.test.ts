import { workflowHandler } from "isolane/server";
import { memoryStore, session, timerScheduler } from "isolane/session";
import { workflow } from "isolane/workflow";
import { expect, test } from "vitest";
import * as z from "zod";
import { act, calling, gate, never, scripted } from "../../core/kit.ts";
import { eventsOf, listen, refusal } from "../kit.ts";
import { serveJobs, signOff, stepLines, until } from "./kit.ts";

test("a page starts a job, sends its sign-off and reads the result", async () => {
  const { page, job, ran, errors } = serveJobs(signOff);
  expect(await (await page().post("start")).json()).toMatchObject({ status: "running" });
  await job.idle();
  expect(await page().status()).toMatchObject({
    status: "paused",
    waits: [{ name: "sign-off", data: { draft: "Hello" } }],
  });
  expect((await (await page().post("send", { name: "sign-off", value: true })).json()).status).not.toBe("paused");
  await job.idle();
  const status = await page().status();
  expect(status).toMatchObject({ status: "completed", output: "publish" });
  expect(stepLines(status)).toEqual(["draft completed", "sign-off completed", "publish completed"]);
  expect([ran, errors]).toEqual([["draft", "publish"], []]);
});

const routes = [
  ["GET", "", undefined, ["read"]],
  ["GET", "/events", undefined, ["read"]],
  ["POST", "/start", {}, ["send"]],
  ["POST", "/send", { name: "sign-off", value: true }, ["answer"]],
  ["POST", "/resume", { answers: [{ callId: "x", approved: true }] }, ["answer"]],
  ["POST", "/retry", {}, ["send", "answer"]],
  ["POST", "/cancel", {}, ["stop"]],
  ["DELETE", "", undefined, ["delete"]],
] as const;

test.each(routes)("%s /:id%s needs each of its actions, and no other", async (method, path, body, actions) => {
  let allowed: (action: string) => boolean;
  const { page, job, store } = serveJobs(signOff, { authorize: (_, { action }) => allowed(action) });
  await job.start(undefined);
  await job.idle();
  const before = await store.read("a", 0);
  for (const withheld of actions) {
    allowed = (action) => action !== withheld;
    expect(await refusal(page().call(method, path, body))).toEqual([403, "forbidden"]);
  }
  expect(await store.read("a", 0)).toEqual(before);
  allowed = (action) => (actions as readonly string[]).includes(action);
  expect((await page().call(method, path, body)).status).not.toBe(403);
});

test("authorize is required, and learns which wait a value is for", async () => {
  expect(() => workflowHandler({ workflow: workflow({ run() {} }), store: memoryStore() } as any)).toThrow(/authorize/);
  const { page } = serveJobs(signOff, { authorize: (_, { action, wait }) => action === "send" || wait === "note" });
  await page().post("start");
  expect((await page().post("send", { name: "sign-off", value: true })).status).toBe(403);
  expect((await page().post("send", { nome: "note" })).status).toBe(403);
  expect((await page().post("send", { name: "note", value: 1 })).status).toBe(200);
});

test("authorize learns which calls are being answered", async () => {
  const told: unknown[] = [];
  const { page } = serveJobs(signOff, { authorize: (_, { answers }) => void told.push(answers) });
  const answers = [{ callId: "clerk/c0", approved: true }];
  expect((await page().post("resume", { answers })).status).toBe(403);
  expect((await page().post("resume", { answers: "all" })).status).toBe(403);
  expect(told).toMatchObject([answers, undefined]);
});

test("a job goes on as the caller who started it, whoever answers", async () => {
  const { page, job } = serveJobs((flow) => flow.wait("go").then(() => flow.step("who", ({ app }) => app)), {
    authorize: (request) => ({ caller: request.headers.get("user") }),
    app: ({ caller, id }) => `${caller} in ${id}`,
  });
  await page("a", { user: "author" }).post("start");
  await job.idle();
  await page("a", { user: "boss" }).post("send", { name: "go" });
  expect((await job.idle())?.output).toBe("author in a");
});

test("bad requests are refused in words that name the cause, and use nothing up", async () => {
  const { page, job, errors } = serveJobs(signOff, { flowOptions: { input: z.object({ url: z.string() }) } });
  const told = async (route, body) => {
    const response = await page().post(route, body);
    return `${response.status} ${(await response.json()).error?.message}`;
  };
  expect(await refusal(page().call("GET", ""))).toEqual([404, "no-job"]);
  expect(await told("send", { name: "sign-off", value: true })).toMatch(/^404/);
  expect(await told("start", { input: { url: 1 } })).toMatch(/^400 .*url/);
  expect(await told("start", { url: "x" })).toMatch(/^400 .*\{ input \}.*"url"/);
  await page().post("start", { input: { url: "x" } });
  await job.idle();
  expect(await told("start", { input: { url: "x" } })).toMatch(/^200/);
  expect(await told("start", { input: { url: "y" } })).toMatch(/^409 .*another input/);
  expect(await told("send", { name: "sign-off", value: "yes" })).toMatch(/^400 .*sign-off.*boolean/);
  expect(await told("retry", {})).toMatch(/^409 .*has not failed/);
  expect(await refusal(page().call("POST", "/cancel"))).toEqual([415, "unsupported-media-type"]);
  expect(await refusal(page().call("GET", "/start"))).toEqual([405, "method-not-allowed"]);
  expect(await told("send", { name: "sign-off", value: false })).toMatch(/^200/);
  expect(await told("send", { name: "sign-off", value: true })).toMatch(/^409/);
  expect([(await job.idle())?.output, errors]).toEqual(["rejected", []]);
});

test("a handler opens neither a conversation nor another workflow's job on its store", async () => {
  const { page, store } = serveJobs(signOff);
  const other = serveJobs(signOff, { store, flowOptions: { name: "payroll" } });
  await other.job.start(undefined);
  await other.job.idle();
  await session(scripted(["Hi"]).bot, { store, id: "talk" }).run("Hello");
  for (const [method, path, body] of routes) {
    expect(await refusal(page("a").call(method, path, body))).toEqual([409, "conflict"]);
    expect(await refusal(page("talk").call(method, path, body))).toEqual([400, "bad-request"]);
  }
  expect((await other.job.status())?.status).toBe("paused");
});

test("an error's own words reach onError and server code, and never a page; a retry runs only that step", async () => {
  let isDown = true;
  const failing = gate();
  const post = () => (isDown ? failing.promise : "posted");
  const { page, job, errors, ran } = serveJobs(async (flow, work) => {
    await flow.step("draft", work("draft"));
    return flow.step("post", work("post", post));
  });
  await page().post("start");
  const stream = listen(await page().follow());
  await stream.until("snapshot");
  await until(() => expect(ran).toContain("post"));
  failing.fail(new Error("password=hunter2"));
  const shown = [await stream.until(), await page().status(), await eventsOf(page().follow())];
  expect(shown[1]).toMatchObject({ status: "failed", error: { step: "post" } });
  expect(JSON.stringify(shown)).not.toContain("hunter2");
  expect((await job.status())?.error?.message).toContain("hunter2");
  await until(() => expect(errors.map(({ message }) => message)).toEqual(["password=hunter2"]));
  isDown = false;
  await page().post("retry");
  expect([(await job.idle())?.output, ran]).toEqual(["posted", ["draft", "post", "post"]]);
});

test("what app throws while a value is checked is no fault of the page's", async () => {
  let isDown = false;
  const { page, job, errors } = serveJobs(signOff, { app: () => isDown && workflow({ secret: 1 } as any) });
  await job.start(undefined);
  await job.idle();
  isDown = true;
  expect(await refusal(page().post("send", { name: "sign-off", value: true }))).toEqual([500, "internal"]);
  expect(errors[0].message).toContain("secret");
});

test("a follower gets a snapshot, live events and steps, and from its last id only what is new", async () => {
  const [go, more] = [gate(), gate()];
  const { page } = serveJobs(async (flow) => {
    await flow.step("load", async ({ emit }) => {
      await go.promise;
      emit("half");
      await more.promise;
      emit("all");
    });
    await flow.agent("write", scripted(["Dear reader"]).bot, "Write");
    await flow.wait("sign-off");
  });
  await page().post("start");
  const first = listen(await page().follow());
  await first.until("snapshot");
  go.open();
  const { sseId, data } = (await first.until("progress")).at(-1);
  await first.drop();
  const second = listen(await page().follow(sseId));
  await second.until("summary");
  more.open();
  const rest = await second.until();
  const of = (type: string) => rest.filter((event) => event.type === type);
  expect([data, ...of("progress").map(({ data }) => data)]).toEqual(["half", "all"]);
  expect(of("snapshot")).toEqual([]);
  expect(
    of("agent")
      .flatMap(({ event }) => event.text ?? [])
      .join(""),
  ).toBe("Dear reader");
  expect(Object.fromEntries(of("step").map(({ step }) => [step.name, step.status]))).toEqual({
    load: "completed",
    write: "completed",
    "sign-off": "waiting",
  });
  expect(rest.at(-1)).toMatchObject({ type: "end", status: "paused" });
  expect((await eventsOf(page().follow(rest.at(-1).sseId))).map(({ type }) => type)).toEqual(["end"]);
  expect((await eventsOf(page().follow("no:such id")))[0]).toMatchObject({ type: "snapshot", status: "paused" });
});

test("another server follows the steps from the log, and cancels the job", async () => {
  const run = (flow, work) =>
    flow.step(
      "slow",
      work("slow", ({ signal }) => new Promise((end) => signal.addEventListener("abort", end)).then(() => 1)),
    );
  const one = serveJobs(run);
  const two = serveJobs(run, { store: { ...one.store } });
  await one.job.start(undefined);
  await until(() => expect(one.ran).toEqual(["slow"]));
  const stream = listen(await two.page().follow());
  expect(stepLines((await stream.until("snapshot"))[0])).toEqual(["slow running"]);
  expect(await (await two.page().post("cancel")).json()).toMatchObject({ status: "cancelled" });
  expect((await stream.until()).at(-1)).toMatchObject({ type: "end", status: "cancelled" });
  expect(two.ran).toEqual([]);
});

test("an agent's approval is answered over HTTP", async () => {
  const paid: unknown[] = [];
  const tools = { pay: act((input) => paid.push(input), { needsApproval: true }) };
  const { bot } = scripted([calling("pay"), "Paid"], { tools });
  const { page, job } = serveJobs(async (flow) => (await flow.agent("clerk", bot, "Pay")).text);
  await page().post("start");
  const answer = { callId: (await job.idle())?.pending[0]?.call.id, approved: true };
  expect((await page().post("resume", { answers: [{ ...answer, input: { to: "me" } }] })).status).toBe(400);
  await page().post("resume", { answers: [answer] });
  expect([(await job.idle())?.output, paid.length]).toEqual(["Paid", 1]);
});

test("with a scheduler a sleep ends with no request, and without one at the next read", async () => {
  const run = (flow, work) => flow.sleep("nap", 300).then(() => flow.step("after", work("after")));
  const scheduler = timerScheduler();
  const [timed, plain] = [serveJobs(run, { scheduler }), serveJobs(run)];
  await Promise.all([timed.job.start(undefined), plain.job.start(undefined)]);
  await until(() => expect(timed.ran).toEqual(["after"]));
  await until(async () => expect((await plain.page().status()).status).toBe("completed"));
  scheduler.close();
});

test("a reader carries on the job of a server that died, and the step that was cut off does not run again", async () => {
  const run = (flow, work) => flow.step("pay", work("pay", never)).catch(({ code }) => code);
  const shared = memoryStore();
  const dead = serveJobs(run, { store: { ...shared, lock: memoryStore().lock }, pollMs: 1e9 });
  await dead.job.start(undefined);
  await until(() => expect(dead.ran).toEqual(["pay"]));
  const next = serveJobs(run, { store: shared });
  expect((await eventsOf(next.page().follow())).at(-1)).toMatchObject({ status: "completed", output: "abandoned" });
  expect(next.ran).toEqual([]);
});
