import { agent, spawner, textOf } from "isolane";
import { chat as chatClient } from "isolane/client";
import { handler } from "isolane/server";
import { memoryStore } from "isolane/session";
import { expect, onTestFinished, test } from "vitest";
import {
  approving,
  asking,
  chatWith,
  does,
  gate,
  lastResult,
  leadWith,
  lists,
  noticesIn,
  obedient,
  outcomes,
  spawning,
  states,
  until,
} from "./support.ts";

/** A conversation whose worker "scout", with the id "w1", is in the middle of a tool. */
async function withScout(more = {}) {
  const [entered, release] = [gate(), gate()];
  const wait = does(async () => {
    entered.open();
    await release.opened;
    return "waited";
  });
  const chat = chatWith(leadWith({ tools: { wait } }, more));
  const grant = { task: asking(["wait", { days: 2 }]), name: "scout", tools: ["wait"], background: true };
  await chat.run(spawning(grant, "w1"));
  await entered.opened;
  const use = async (name, input = {}) => lastResult(await chat.run(asking([name, input])));
  return { chat, use, grant, release: release.open };
}

test("the model lists, reads and steers a worker, whose report then enters once", async () => {
  const { chat, use, release } = await withScout();
  expect(JSON.parse((await use("list_workers")).text)).toMatchObject([
    { id: "w1", name: "scout", state: "running", tools: ["wait"] },
  ]);
  expect(JSON.parse((await use("read_worker", { worker: "w1" })).text).transcript).toContain('wait with {"days":2}');
  expect(await use("steer_worker", { worker: "scout", message: "Go north." })).toEqual({ status: "ok", text: "Sent." });
  release();
  await chat.idle();
  expect(noticesIn(await chat.messages()).map(textOf)).toEqual([expect.stringContaining("lead read: Go north.")]);

  expect(JSON.parse((await use("read_worker", { worker: "scout" })).text)).toMatchObject({
    state: "ended",
    status: "ok",
    transcript: expect.stringContaining("(wait: ok)\nYou: Go north.\nWorker: lead read: Go north."),
  });
  expect((await use("steer_worker", { worker: "w1", message: "More." })).text).toContain("has ended");
  expect((await use("stop_worker", { worker: "w1" })).text).toBe("It had already ended.");
});

test("stopping a worker spares its parent, and the notice says what may have happened", async () => {
  // The worker has four fifths of the grace, and needs the rest to report.
  const { chat, use } = await withScout({ abortGraceMs: 1500 });
  expect((await use("stop_worker", { worker: "scout" })).status).toBe("ok");
  await chat.idle();
  expect(await outcomes(chat)).toEqual(["spawn_worker:abandoned"]);
  expect(textOf(noticesIn(await chat.messages())[0])).toContain("called wait: abandoned");
});

test("other background calls cannot be listed, read, steered or stopped", async () => {
  const refund = does(() => "", { background: true, needsApproval: true });
  const { chat, use, release } = await withScout({ tools: { refund } });
  await chat.run(asking(["refund", { name: "scout" }, "r1"]));
  expect(JSON.parse((await use("list_workers")).text)).toHaveLength(1);
  for (const name of ["read_worker", "steer_worker", "stop_worker"]) {
    const { text } = await use(name, { worker: "r1", message: "Hi" });
    expect(text).toBe("[error: there is no such worker in the background. There are: w1 (scout)]");
  }
  expect(await states(chat)).toEqual(["running", "waiting"]);
  release();
  await chat.idle();
});

test("a name that two workers share, or an empty message, is refused", async () => {
  const { chat, use, grant, release } = await withScout();
  await chat.run(spawning(grant, "w2"));
  expect((await use("stop_worker", { worker: "scout" })).text).toContain("Give an id: w1 (scout), w2 (scout)");
  expect((await use("steer_worker", { worker: "w2", message: " " })).text).toContain("the message is empty");
  release();
  await chat.idle();
  expect(await outcomes(chat)).toEqual(["spawn_worker:ok", "spawn_worker:ok"]);
});

test("a long transcript keeps its end, and a long list its latest workers", async () => {
  const chat = chatWith(leadWith({ background: true }));
  const tasks = Array.from({ length: 22 }, (_, at) => (at < 21 ? "Hi" : `${"x".repeat(30_000)} end`));
  await chat.run(asking(...tasks.map((task, at) => ["spawn_worker", { task }, `w${at}`])));
  await chat.idle();
  const use = async (name, input = {}) => JSON.parse(lastResult(await chat.run(asking([name, input]))).text);
  const listed = await use("list_workers");
  expect([listed.length, listed[0].id, listed.at(-1).task.length]).toEqual([20, "w2", 201]);
  expect((await use("read_worker", { worker: "w21" })).transcript).toMatch(/^\[\d+ earlier.*\nx{19996} end$/);
});

test("the host can rename the tools, or decide where workers run", async () => {
  const { spawn_worker: hire, list_workers: staff } = spawner({ background: true });
  const chat = chatWith(agent({ model: obedient(), tools: { hire, staff } }));
  await chat.run(asking(["hire", { task: "Hi", background: false }]));
  await chat.idle();
  expect(JSON.parse(lastResult(await chat.run(asking(["staff"]))).text)).toMatchObject([{ status: "ok" }]);

  expect(Object.keys(spawner({ background: false }))).toEqual(["spawn_worker"]);
  const inline = await chatWith(leadWith({ background: false })).run(spawning({ task: "Hi", background: true }));
  expect(lastResult(inline).text).toBe("lead read: Hi");
});

test("with no session a worker runs inline, and there are none to list", async () => {
  const lead = leadWith({});
  expect(lastResult(await lead.run(spawning({ task: "Hi", background: true }))).text).toBe("lead read: Hi");
  expect(lastResult(await lead.run(asking(["list_workers"]))).text).toBe("[]");
});

test("a worker's approval waits through new input and a steer, and stopping the worker runs nothing", async () => {
  const { tools, ran } = lists();
  const chat = chatWith(leadWith({ tools, background: true }));
  const grant = { task: asking(["pay"]), tools: ["pay"] };
  await chat.run(asking(["spawn_worker", grant, "w1"], ["spawn_worker", grant, "w2"]));
  await chat.idle();
  await chat.run(asking(["steer_worker", { worker: "w1", message: "Hurry." }], ["stop_worker", { worker: "w2" }]));
  await chat.idle();
  expect([await chat.pending(), ran]).toMatchObject([[{ background: true, call: { name: "pay" } }], []]);
  await chat.resume(approving(await chat.pending()));
  await chat.idle();
  expect(ran).toEqual(["pay"]);
  expect(textOf(noticesIn(await chat.messages())[1])).toContain("lead read: Hurry.");
});

test("on a server, a worker runs as the caller who began it, and another caller's model cannot reach it", async () => {
  const payers: unknown[] = [];
  const pay = does((_, { app }) => payers.push(app), { needsApproval: true });
  const handle = handler({
    agent: leadWith({ tools: { pay }, background: true }),
    store: memoryStore(),
    authorize: (request) => ({ caller: request.headers.get("user") }),
    app: ({ caller }) => caller,
  });
  function open(user: string) {
    const fetch = (url, init) => handle(new Request(url, init));
    const page = chatClient({ url: "http://localhost", id: "s", fetch, headers: { user }, pollMs: 5 });
    page.subscribe(() => {});
    onTestFinished(page.close);
    return page;
  }
  const [ann, bob] = [open("ann"), open("bob")];
  await ann.send(spawning({ task: asking(["pay"]), tools: ["pay"] }, "w1"));
  await expect.poll(() => bob.snapshot.pending, { timeout: 10_000 }).toHaveLength(1);
  expect(lastResult(await bob.send(asking(["stop_worker", { worker: "w1" }]))).text).toContain("There are: none");
  await bob.approve(bob.snapshot.pending[0].call.id);
  await until(() => payers.length > 0);
  expect(payers).toEqual(["ann"]);
});
