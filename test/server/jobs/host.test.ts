import { handler } from "isolane/server";
import { memoryStore, timerScheduler } from "isolane/session";
import { expect, test } from "vitest";
import { gate, rejection, scripted } from "../../core/kit.ts";
import { serveJobs, signOff, until } from "./kit.ts";

test("server code sends a value early, and gets errors in their own words", async () => {
  const { job, ran } = serveJobs(signOff);
  expect([await job.status(), await job.idle(), await job.cancel()]).toEqual([undefined, undefined, false]);
  expect(await rejection(job.start(new Map()))).toMatchObject({ code: "config", message: /JSON/ });
  await job.send("sign-off", true);
  await job.start({ n: 1 });
  expect((await job.idle())?.output).toBe("publish");
  expect(await rejection(job.start({ n: 2 }))).toMatchObject({ code: "conflict" });
  expect(ran).toEqual(["draft", "publish"]);
});

test("twenty starts at once are all answered while the one run is still at work", async () => {
  const slow = gate();
  const { page, job, ran } = serveJobs((flow, work) =>
    flow.step(
      "slow",
      work("slow", () => slow.promise),
    ),
  );
  const replies = await Promise.all(Array.from({ length: 20 }, () => page().post("start")));
  expect(new Set(replies.map(({ status }) => status))).toEqual(new Set([200]));
  slow.open(1);
  expect([(await job.idle())?.output, ran]).toEqual([1, ["slow"]]);
});

test("a Worker is asked to wait for the whole run", async () => {
  const kept: Promise<unknown>[] = [];
  const { handle, ran } = serveJobs(async (flow, work) => {
    await flow.step("slow", () => new Promise((resolve) => setTimeout(resolve, 50)));
    await flow.step("last", work("last"));
  });
  await handle.job("a", {}, { waitUntil: (work) => kept.push(work) }).start(undefined);
  for (const work of kept) await work;
  expect(ran).toEqual(["last"]);
});

test("onChange keeps an index through a pause, the end and a deletion, though a call fails", async () => {
  const index = new Map<string, string>();
  let calls = 0;
  const { job, store } = serveJobs(signOff, {
    onChange({ id, status, waits }) {
      if (++calls === 2) throw new Error("The index is down.");
      index.set(id, [status, ...waits.map(({ name }) => name)].join(" "));
    },
  });
  await job.start(undefined);
  await until(() => expect(index.get("a")).toBe("paused sign-off"));
  await job.send("sign-off", true);
  await until(() => expect(index.get("a")).toBe("completed"));
  await job.delete();
  await until(() => expect(index.get("a")).toBe("deleted"));
  expect(await store.list()).toEqual([]);
});

test("hosts that share a store each hear only of their own logs", async () => {
  const store = memoryStore();
  const heard = new Set<string>();
  const hooks = (host: string) => ({
    store,
    onChange: ({ id }) => heard.add(`${host} ${id}`),
    onError: (error) => heard.add(String(error)),
  });
  const chat = handler({ agent: scripted(["Hi"]).bot, authorize: () => true, ...hooks("chat") });
  const review = serveJobs(signOff, hooks("review")).handle.job("r");
  const payroll = serveJobs(signOff, { ...hooks("payroll"), flowOptions: { name: "payroll" } }).handle.job("p");
  await chat.conversation("c").send("Hello");
  await payroll.send("note", 1);
  for (const job of [review, payroll]) {
    await job.start(undefined);
    await job.idle();
    await job.delete();
  }
  await chat.conversation("c").delete();
  await until(() => expect([...heard].sort()).toEqual(["chat c", "payroll p", "review r"]));
});

test("deleting stops a step that is running, and the id can be used again", async () => {
  const { job, ran } = serveJobs((flow, work, input) =>
    flow.step(
      "work",
      work(
        input,
        ({ signal }) => input === "quick" || new Promise((_, fail) => signal.addEventListener("abort", fail)),
      ),
    ),
  );
  await job.start("slow");
  await until(() => expect(ran).toEqual(["slow"]));
  await job.delete();
  expect(await job.status()).toBeUndefined();
  await job.start("quick");
  expect((await job.idle())?.output).toBe(true);
});

test("after a restart, recover() asks a new timer scheduler for the wake-up again", async () => {
  const run = (flow, work) => flow.sleep("nap", 1000).then(() => flow.step("after", work("after")));
  const before = serveJobs(run);
  await before.job.start(undefined);
  await before.job.idle();
  const scheduler = timerScheduler();
  const after = serveJobs(run, { store: { ...before.store }, scheduler });
  await after.job.recover();
  await until(() => expect([...before.ran, ...after.ran]).toEqual(["after"]));
  scheduler.close();
});

test("a scheduler needs the workflow's name", () => {
  expect(() => serveJobs(signOff, { scheduler: timerScheduler(), flowOptions: { name: undefined } })).toThrow(/name/);
});
