import { memoryStore } from "isolane/session";
import { afterEach, describe, expect, test, vi } from "vitest";
import { z } from "zod";
import { elsewhere, gate, moveClock, namesOf, rejection, setUp, statusesOf, until, withoutLock } from "./kit.ts";

const DAY = 86_400_000;
afterEach(() => void vi.useRealTimers());

describe("waits", () => {
  test("two branches stay paused until both are answered, also one while a sibling runs", async () => {
    const slow = gate();
    const run = (flow, work) =>
      Promise.all([
        flow.wait("a").then((a) => flow.step("after-a", work("after-a", a))),
        flow.wait("b"),
        flow.step("slow", () => slow.promise),
      ]);
    const { doc, deploy, store, ran } = setUp(run);
    const running = doc.run(null);
    await until(async () => expect(namesOf((await doc.status()).waits)).toEqual(["a", "b"]));
    await deploy(run, {}, elsewhere(store)).send("a", 1);
    await until(() => expect(ran).toEqual(["after-a"]));
    slow.open(3);
    expect(await running).toMatchObject({ status: "paused", waits: [{ name: "b" }] });
    await doc.send("b", 2);
    expect([(await doc.run(null)).output, ran]).toEqual([[1, 2, 3], ["after-a"]]);
  });

  test.each([elsewhere, withoutLock])("of two processes that answer and run at once, one wins (%#)", async (view) => {
    const run = async (flow, work) => flow.step("pay", work("pay", await flow.wait("go")));
    const { doc, deploy, store, ran } = setUp(run);
    await doc.run(null);
    const docs = [deploy(run, {}, view(store)), deploy(run, {}, view(store))];
    const sent = await Promise.allSettled(docs.map((each, at) => each.send("go", at)));
    expect(sent.map(({ reason }) => reason?.code).sort()).toEqual(["conflict", undefined]);
    const winner = sent.findIndex(({ status }) => status === "fulfilled");
    const results = await Promise.all(docs.map((each) => each.run(null)));
    expect([results.map(({ output }) => output), ran]).toEqual([[winner, winner], ["pay"]]);
  });

  test("a value is kept if it comes before its wait, or before the job", async () => {
    const { doc } = setUp(async (flow) => {
      await flow.step("ask", () => doc.send("second", 2));
      return [await flow.wait("first"), await flow.wait("second")];
    });
    await doc.send("first", false);
    expect((await doc.run(null)).output).toEqual([false, 2]);
  });

  test("a value that is stored just as the job pauses keeps the run going", async () => {
    const inner = memoryStore();
    let sent = false;
    async function append(id, at, entries) {
      if (!sent && entries.some(({ type }) => type === "end")) {
        sent = true;
        await deploy(run, {}, inner).send("go", 1);
      }
      return inner.append(id, at, entries);
    }
    const run = (flow) => flow.wait("go");
    const { doc, deploy } = setUp(run, { store: { ...withoutLock(inner), append } });
    expect((await doc.run(null)).output).toBe(1);
  });

  test("a value that fails its schema is refused with its path, and the wait stays open", async () => {
    const schema = z.object({ at: z.coerce.date(), by: z.string().refine(async (name) => name !== "me") });
    const { doc, store } = setUp(async (flow) => (await flow.wait("go", { schema, data: "draft" })).at.getTime());
    await doc.run(null);
    const { length } = await store.read("job");
    const error = await rejection(doc.send("go", { at: 5, by: "me" }));
    expect(error).toMatchObject({ code: "config", message: expect.stringContaining("by:") });
    expect(await store.read("job")).toHaveLength(length);
    expect((await doc.status()).waits).toEqual([{ name: "go", data: "draft" }]);
    await doc.send("go", { at: 5, by: "you" });
    expect((await doc.run(null)).output).toBe(5);
  });

  test("an early value that fails its schema is listed, and does not use the wait up", async () => {
    const { doc } = setUp((flow) => flow.wait("go", { schema: z.boolean() }));
    await doc.send("go", "yes");
    expect((await doc.run(null)).waits).toEqual([{ name: "go" }]);
    expect((await doc.status()).refused).toEqual([{ name: "go", value: "yes", message: expect.any(String) }]);
    await doc.send("go", true);
    expect((await doc.run(null)).output).toBe(true);
  });

  test("one that has timed out takes nothing, and a later one gets its value", async () => {
    const { doc } = setUp(async (flow) => [
      await flow.wait("first", { timeoutMs: DAY }).catch(({ code }) => code),
      await flow.wait("second"),
    ]);
    await doc.run(null);
    moveClock(DAY);
    expect((await rejection(doc.send("first", "late"))).code).toBe("conflict");
    await doc.send("second", "in time");
    expect((await doc.run(null)).output).toEqual(["timeout", "in time"]);
  });

  test("a value that came in time counts, however late the job is run", async () => {
    const { doc } = setUp((flow) => flow.wait("go", { timeoutMs: DAY }));
    await doc.run(null);
    await doc.send("go", 1);
    moveClock(2 * DAY);
    expect((await doc.run(null)).output).toBe(1);
  });

  test("a job that has ended takes no value", async () => {
    const { doc } = setUp((flow) => Promise.race([flow.wait("go"), flow.step("a", () => 1)]));
    await doc.run(null);
    expect((await rejection(doc.send("go", 1))).code).toBe("conflict");
  });
});

describe("sleeps", () => {
  test("keep the first deadline that was stored", async () => {
    let length = DAY;
    const { doc } = setUp((flow) => flow.sleep("nap", length));
    moveClock(0);
    const waits = [{ name: "nap", sleep: true, until: Date.now() + DAY }];
    expect((await doc.run(null)).waits).toEqual(waits);
    moveClock(DAY - 1);
    length = 0;
    expect((await doc.run(null)).waits).toEqual(waits);
    moveClock(1);
    length = 5 * DAY;
    expect((await doc.run(null)).status).toBe("completed");
  });

  test("end while a step runs", async () => {
    const slow = gate();
    const { doc } = setUp((flow) =>
      Promise.all([flow.step("slow", () => slow.promise), flow.sleep("nap", 5).then(slow.open)]),
    );
    expect((await doc.run(null)).status).toBe("completed");
  });

  test.each([true, false])("lose to a wait that was answered first (run in between: %s)", async (runsBetween) => {
    const deep = async (levels, promise) => (levels === 0 ? promise : deep(levels - 1, promise));
    const { doc } = setUp(async (flow) => {
      const winner = await Promise.race([flow.sleep("nap", DAY).then(() => "nap"), deep(10, flow.wait("go"))]);
      return [winner, await flow.wait("last")];
    });
    await doc.run(null);
    await doc.send("go", "go");
    if (runsBetween) await doc.run(null);
    moveClock(2 * DAY);
    await doc.run(null);
    await doc.send("last", 1);
    expect((await doc.run(null)).output).toEqual(["go", 1]);
  });

  test("that have lost a race do not keep a finished job open", async () => {
    const { doc } = setUp((flow) => Promise.race([flow.wait("go"), flow.sleep("nap", DAY)]));
    await doc.run(null);
    await doc.send("go", "go");
    expect(await doc.run(null)).toMatchObject({ status: "completed", output: "go", waits: [] });
    expect(await statusesOf(doc)).toEqual({ go: "completed", nap: "closed" });
  });

  test("win over a value that came after their time", async () => {
    const { doc } = setUp((flow) => Promise.race([flow.wait("go"), flow.sleep("nap", DAY).then(() => "nap")]));
    await doc.run(null);
    moveClock(2 * DAY);
    await doc.send("go", "go");
    expect(await doc.run(null)).toMatchObject({ status: "completed", output: "nap", waits: [] });
  });
});

describe("a deploy", () => {
  test("that inserts a step before a finished payment runs only the new step", async () => {
    const rest = async (flow, work) => [await flow.step("pay", work("pay")), await flow.wait("go")];
    const { doc, deploy, ran } = setUp(rest);
    await doc.run(null);
    const next = deploy(async (flow, work) => [await flow.step("check", work("check")), ...(await rest(flow, work))]);
    await next.send("go", 1);
    expect([(await next.run(null)).output, ran]).toEqual([
      ["check", "pay", 1],
      ["pay", "check"],
    ]);
  });

  test("that removes a finished step holds up no other", async () => {
    const rest = async (flow, work) => [await flow.step("b", work("b")), await flow.wait("go")];
    const { doc, deploy, ran } = setUp((flow, work) => flow.step("a", work("a")).then(() => rest(flow, work)));
    await doc.run(null);
    await doc.send("go", 1);
    expect([(await deploy(rest).run(null)).output, ran]).toEqual([
      ["b", 1],
      ["a", "b"],
    ]);
  });

  test("that renames a wait leaves the job waiting under the new name", async () => {
    const { doc, deploy } = setUp((flow) => flow.wait("old"));
    await doc.run(null);
    await doc.send("old", 1);
    const next = deploy((flow) => flow.wait("new"));
    await next.run(null);
    expect(await next.status()).toMatchObject({ status: "paused", waits: [{ name: "new" }], unclaimed: ["old"] });
    expect(await statusesOf(next)).toEqual({ old: "closed", new: "waiting" });
  });

  test("that gives a step's name to a wait is an error", async () => {
    const { doc, deploy } = setUp((flow) => flow.step("a", () => 1).then(() => flow.wait("go")));
    await doc.run(null);
    expect((await rejection(deploy((flow) => flow.wait("a")).run(null))).message).toContain("another name");
  });
});

test("timeouts that are computed from the clock fail no replay after their time", async () => {
  const deadline = Date.now() + 60_000;
  const { doc } = setUp(async (flow) => {
    const timeLeft = () => ({ timeoutMs: deadline - Date.now() });
    const drafted = await flow.step("draft", () => "drafted", timeLeft());
    const signed = await flow.wait("sign", timeLeft());
    return [drafted, signed, await flow.wait("too-late", timeLeft()).catch(({ code }) => code)];
  });
  await doc.run();
  await doc.send("sign", "signed");
  moveClock(120_000);
  expect((await doc.run()).output).toEqual(["drafted", "signed", "timeout"]);
});
