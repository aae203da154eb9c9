import { AgentError } from "isolane";
import { memoryStore, session } from "isolane/session";
import { job, workflow } from "isolane/workflow";
import { describe, expect, test } from "vitest";
import { z } from "zod";
import { boom, flaky, gate, mortal, never, rejection, scripted, setUp, statusesOf } from "./kit.ts";

describe("a job", () => {
  test("runs its steps once, and then gives the stored result", async () => {
    const { doc, ran, store } = setUp(async (flow, work) => [
      await flow.step("a", work("a")),
      await flow.step("b", work("b")),
    ]);
    const result = { status: "completed", output: ["a", "b"], waits: [], pending: [], usage: { input: 0, output: 0 } };
    expect(await doc.run({ x: 1, y: 2 })).toEqual(result);
    const { length } = await store.read("job");
    expect(await doc.run({ y: 2, x: 1 })).toEqual(result);
    expect(await doc.recover()).toEqual(result);
    expect(ran).toEqual(["a", "b"]);
    expect(await store.read("job")).toHaveLength(length);
    expect(await store.list()).toEqual(["job"]);
  });

  test("that does not exist has no status, and nothing to recover or cancel", async () => {
    const { doc, store } = setUp(() => 1);
    expect([await doc.status(), await doc.recover(), await doc.cancel()]).toEqual([undefined, undefined, false]);
    expect(await store.list()).toEqual([]);
  });

  test("refuses another input under its id", async () => {
    const { doc } = setUp((flow) => flow.wait("go"));
    await doc.run({ a: [1] });
    for (const other of [{ a: [2] }, { a: [1], b: 1 }, {}, undefined]) {
      expect(await rejection(doc.run(other))).toMatchObject({ code: "conflict" });
    }
  });

  test("refuses input that fails its schema with the path, and stores nothing", async () => {
    const { doc, store } = setUp((_flow, _work, input) => input, { input: z.object({ pages: z.array(z.string()) }) });
    const error = await rejection(doc.run({ pages: ["a", 1] }));
    expect(error).toMatchObject({ code: "config", message: expect.stringContaining("pages.1") });
    expect((await rejection(doc.run({ pages: 1n }))).message).toContain('"pages" is a BigInt');
    expect(await store.list()).toEqual([]);
    expect((await doc.run({ pages: [] })).output).toEqual({ pages: [] });
  });

  test("gets the same random default, and the same parsed date, on each replay", async () => {
    for (const input of [z.string().default(() => crypto.randomUUID()), z.coerce.date().prefault("2030-01-01")]) {
      const seen = [];
      const { doc } = setUp((flow, _work, given) => seen.push(given) && flow.wait("go"), { input });
      await doc.run(undefined);
      await doc.run(undefined);
      expect(seen[1]).toStrictEqual(seen[0]);
      expect(input.safeParse(seen[0]).data).toStrictEqual(seen[0]);
    }
  });

  test("begun under another version is refused, and nothing runs", async () => {
    const run = async (flow, work) => (await flow.wait("go")) && flow.step("a", work("a"));
    const { doc, deploy, ran, store } = setUp(run, { version: 1 });
    await doc.run(null);
    await doc.send("go", true);
    const before = await store.read("job");
    for (const version of [2, undefined]) {
      expect((await rejection(deploy(run, { version }).run(null))).message).toContain("begun under version 1");
      expect((await rejection(deploy(run, { version }).recover())).code).toBe("conflict");
    }
    expect([ran, await store.read("job")]).toEqual([[], before]);
  });

  test("and a conversation refuse each other's id, and write nothing", async () => {
    const { doc, store } = setUp((flow) => flow.wait("go"));
    const { bot } = scripted(["hi"]);
    await doc.run(null);
    await session(bot, { store, id: "chat" }).run("hello");
    const before = [await store.read("job"), await store.read("chat")];
    const wrong = job(workflow({ run: () => 1 }), { store, id: "chat" });
    const tries = [wrong.run(1), wrong.send("go", 1), wrong.cancel(), session(bot, { store, id: "job" }).run("hello")];
    for (const error of await Promise.all(tries.map(rejection))) expect(error.code).toBe("config");
    expect([await store.read("job"), await store.read("chat")]).toEqual(before);
  });

  test("is neither stopped nor deleted through a session with its id", async () => {
    const [began, slow] = [gate(), gate()];
    const { doc, store } = setUp((flow) =>
      flow.step("slow", () => {
        began.open();
        return slow.promise;
      }),
    );
    const running = doc.run();
    await began.promise;
    const wrong = session(scripted([]).bot, { store, id: "job" });
    expect((await rejection(wrong.stop())).code).toBe("config");
    slow.open();
    expect((await running).status).toBe("completed");
    expect((await rejection(wrong.delete())).code).toBe("config");
    expect((await doc.status()).status).toBe("completed");
  });

  test("ends only once a step that nobody awaits has settled", async () => {
    const slow = gate();
    const { doc } = setUp((flow) => {
      flow.step("slow", () => slow.promise);
      flow.step("fails", boom());
      setTimeout(slow.open, 5);
      return "done";
    });
    expect((await doc.run(null)).output).toBe("done");
    expect(await statusesOf(doc)).toEqual({ slow: "completed", fails: "failed" });
  });

  test("tells its listener of each step and of progress, but not of what it replays", async () => {
    const { doc } = setUp(async (flow) => {
      await flow.step("a", ({ emit, app }) => emit(app));
      await flow.wait("go");
    });
    const events = [];
    const onEvent = ({ type, step, data, status }) =>
      events.push(step ? `${step.name} ${step.status}` : `${type} ${data ?? status}`);
    await doc.run(null, { onEvent, app: "half" });
    await doc.send("go");
    await doc.run(null, { onEvent });
    expect(events).toEqual([
      "a running",
      "progress half",
      "a completed",
      "go waiting",
      "end paused",
      "go completed",
      "end completed",
    ]);
  });
});

describe("a step's value", () => {
  test("goes through JSON the first time too, and a change to it reaches no replay", async () => {
    const seen = [];
    const { doc } = setUp(async (flow) => {
      const value = await flow.step("a", () => ({ at: new Date(0), gone: undefined, list: [undefined] }));
      seen.push(structuredClone(value), await flow.step("nothing", () => {}));
      value.list.push("changed");
      await flow.wait("go");
    });
    await doc.run(null);
    await doc.run(null);
    const value = { at: "1970-01-01T00:00:00.000Z", list: [null] };
    expect(seen).toStrictEqual([value, undefined, value, undefined]);
  });

  const cycle = { self: {} };
  cycle.self = cycle;
  test.each([[1n], [cycle], [{ a: new Map([[1, 2]]) }], [new Response("x")], [[Number.NaN]], [() => 1]])(
    "that JSON cannot hold is an error that names the step and says that it ran (%#)",
    async (value) => {
      const { doc, ran } = setUp((flow, work) =>
        flow.step(
          "pay",
          work("pay", () => value),
          { retries: 2 },
        ),
      );
      expect((await rejection(doc.run(null))).message).toMatch(/"pay" ran, but JSON cannot hold/);
      await rejection(doc.retry());
      expect(ran).toEqual(["pay"]);
    },
  );
});

describe("a step's error", () => {
  test("is the same on a replay, and keeps no object that might hold a key", async () => {
    const seen = [];
    const { doc, store } = setUp(async (flow) => {
      const own = Object.assign(new TypeError("no"), { status: 402, request: { key: "sk-secret" } });
      for (const [name, thrown] of Object.entries({ own, ours: new AgentError("quota", "out"), text: "plain" })) {
        await flow.step(name, () => Promise.reject(thrown)).catch((error) => seen.push(error));
      }
      await flow.wait("go");
    });
    await doc.run(null);
    await doc.run(null);
    expect(seen.slice(3)).toEqual(seen.slice(0, 3));
    expect(seen[0]).toMatchObject({ name: "TypeError", message: "no", status: 402, step: "own" });
    expect([seen[1] instanceof AgentError, seen[1].code, seen[2].message]).toEqual([true, "quota", "plain"]);
    expect(JSON.stringify(await store.read("job"))).not.toContain("sk-secret");
  });

  test("fails the job under the step's name, in each later run too", async () => {
    const { doc, ran } = setUp((flow, work) => flow.step("pay", work("pay", boom("no funds"))));
    const failure = { code: "workflow", step: "pay", message: 'The step "pay" failed: no funds' };
    expect(await rejection(doc.run(null))).toMatchObject(failure);
    expect(await rejection(doc.run(null))).toMatchObject(failure);
    expect(await doc.status()).toMatchObject({ status: "failed", error: failure });
    expect(ran).toEqual(["pay"]);
  });

  test("is tried again as often as `retries` says, under one idempotency key", async () => {
    const tries = [];
    const mend = flaky(2);
    const { doc, ran } = setUp(async (flow, work) => {
      const options = { retries: 2, retryDelayMs: 0 };
      await flow.step("a", ({ attempt, idempotencyKey }) => tries.push([attempt, idempotencyKey]) && mend(), options);
      await flow.step("b", work("b", boom()), options);
    });
    await rejection(doc.run(null));
    expect(tries).toEqual([1, 2, 3].map((attempt) => [attempt, tries[0][1]]));
    expect(ran).toEqual(["b", "b", "b"]);
  });
});

describe("a step that is cut off", () => {
  async function crashed(options, recovered) {
    const store = memoryStore();
    const first = mortal(store);
    const keys = [];
    const pay = (end) => (ctx) => keys.push(ctx.idempotencyKey) && end();
    const { deploy } = setUp(null, { store });
    void deploy((flow) => flow.step("pay", pay(first.kill), options), {}, first.store).run(null);
    await first.died;
    return {
      keys,
      doc: deploy((flow) =>
        recovered(
          flow.step(
            "pay",
            pay(() => "paid"),
            options,
          ),
        ),
      ),
    };
  }

  test("rejects as abandoned, which the workflow may catch", async () => {
    const { doc, keys } = await crashed({ retries: 3 }, (step) => step.catch(({ code }) => code));
    expect([(await doc.recover()).output, keys.length]).toEqual(["abandoned", 1]);
  });

  test("runs again under the same key if it is idempotent", async () => {
    const { doc, keys } = await crashed({ idempotent: true }, (step) => step);
    expect([(await doc.recover()).output, keys]).toEqual(["paid", [keys[0], keys[0]]]);
  });

  test("runs again in a retry only if it is named", async () => {
    const { doc, keys } = await crashed({}, (step) => step);
    expect(await rejection(doc.recover())).toMatchObject({ code: "abandoned", step: "pay" });
    expect((await rejection(doc.retry())).code).toBe("abandoned");
    expect((await rejection(doc.retry({ abandoned: ["pya"] }))).message).toContain("Those are: pay");
    expect(keys).toHaveLength(1);
    expect((await doc.retry({ abandoned: ["pay"] })).output).toBe("paid");
  });

  test("by its timeout counts as abandoned, and is tried again only if it is idempotent", async () => {
    const signals = [];
    const hang = ({ signal }) => signals.push(signal) && never();
    const { doc, ran } = setUp(async (flow, work) => {
      const options = { timeoutMs: 2, retries: 1, retryDelayMs: 0 };
      const first = await flow.step("a", work("a", hang), options).catch(({ code }) => code);
      return [first, await flow.step("b", work("b", hang), { ...options, idempotent: true }).catch(({ code }) => code)];
    });
    expect((await doc.run(null)).output).toEqual(["abandoned", "abandoned"]);
    expect([ran, signals.every(({ aborted }) => aborted)]).toEqual([["a", "b", "b"], true]);
  });
});

describe("a retry", () => {
  test("spares a failed step that the workflow had dealt with", async () => {
    const ship = flaky(1);
    const { doc, ran } = setUp(async (flow, work) => {
      await flow.step("card", work("card", boom())).catch(() => flow.step("bank", work("bank")));
      return flow.step("ship", work("ship", ship));
    });
    await rejection(doc.run(null));
    expect((await doc.retry()).output).toBe("mended");
    expect(ran).toEqual(["card", "bank", "ship", "ship"]);
  });

  test.each([
    ["Promise.all", (steps) => Promise.all(steps)],
    ["Promise.any", (steps) => Promise.any(steps)],
    [
      "an error of its own",
      async (steps) => (await Promise.allSettled(steps)).some(({ reason }) => reason) && boom()(),
    ],
  ])("runs both steps that failed the job through %s", async (_, join) => {
    const mend = flaky(2);
    const { doc, ran } = setUp((flow, work) => join(["a", "b"].map((name) => flow.step(name, work(name, mend)))));
    await rejection(doc.run(null));
    expect((await doc.retry()).status).toBe("completed");
    expect(ran).toEqual(["a", "b", "a", "b"]);
  });

  test("after a bug between steps runs no step again", async () => {
    const steps = (flow, work) => flow.step("a", work("a", boom())).catch(() => flow.step("b", work("b")));
    const { doc, deploy, ran } = setUp((flow, work) => steps(flow, work).then(boom("a bug")));
    expect((await rejection(doc.run(null))).cause.message).toBe("a bug");
    expect([(await deploy(steps).retry()).output, ran]).toEqual(["b", ["a", "b"]]);
  });

  test("is refused for a job that has not failed", async () => {
    const { doc } = setUp((flow) => flow.wait("go"));
    await doc.run(null);
    expect((await rejection(doc.retry())).code).toBe("conflict");
  });
});

describe("a mistake in a workflow fails the job, whatever it catches", () => {
  test.each([
    ["used twice", (flow) => flow.step("a", () => 1).then(() => flow.sleep("a", 1))],
    ["used twice", (flow) => flow.map("m", ["x", "x"], () => 1, { key: (item) => item })],
    ["has no name", (flow) => flow.map("m", [{}], () => 1, { key: (item) => item.id })],
    ["The name must be", (flow) => flow.step(() => 1)],
    ["The work must be a function", (flow) => flow.step("a", Promise.resolve())],
    ['Unknown key "retry"', (flow) => flow.step("a", () => 1, { retry: 1 })],
    ["milliseconds", (flow) => flow.sleep("a", "1h")],
    ["must be an agent", (flow) => flow.agent("a", "hello")],
  ])("%s (%#)", async (words, mistake) => {
    const { doc, ran } = setUp((flow, work) => mistake(flow).catch(() => flow.step("after", work("after"))));
    expect(await rejection(doc.run(null))).toMatchObject({ code: "config", message: expect.stringContaining(words) });
    expect(ran).toEqual([]);
  });
});
