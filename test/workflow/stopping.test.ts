import { memoryStore } from "isolane/session";
import { job, workflow } from "isolane/workflow";
import { afterEach, describe, expect, test, vi } from "vitest";
import {
  act,
  calling,
  elsewhere,
  gate,
  mortal,
  moveClock,
  rejection,
  scripted,
  setUp,
  statusesOf,
  until,
  withoutLock,
} from "./kit.ts";

afterEach(() => void vi.useRealTimers());

const untilAborted = ({ signal }) =>
  new Promise((_, reject) => signal.addEventListener("abort", () => reject(signal.reason)));

describe("cancelling", () => {
  test.each([(store) => store, elsewhere, withoutLock])("reaches children, agents and waits (%#)", async (view) => {
    const signals = [];
    const hang = (ctx) => signals.push(ctx.signal) && untilAborted(ctx);
    const { bot } = scripted([calling("hang")], { tools: { hang: act((_, ctx) => hang(ctx)) } });
    const child = workflow({
      run: (_, flow) => Promise.all([flow.step("hang", hang), flow.agent("bot", bot, "go"), flow.wait("go")]),
    });
    const run = (flow, work) => flow.child("child", child, null).catch(() => flow.step("after", work("after")));
    const { doc, deploy, store, ran } = setUp(run);
    const running = doc.run(null);
    await until(() => expect(signals).toHaveLength(2));
    expect(await deploy(run, {}, view(store)).cancel()).toBe(true);
    expect(await running).toMatchObject({ status: "cancelled", waits: [] });
    expect([signals.map(({ aborted }) => aborted), ran]).toEqual([[true, true], []]);
    expect(await statusesOf(doc)).toEqual({
      "child/hang": "abandoned",
      "child/bot": "abandoned",
      "child/go": "closed",
    });
  });

  test("after a restart ends the job for good", async () => {
    const store = memoryStore();
    const first = mortal(store);
    const paid = vi.fn();
    const { bot } = scripted([calling("pay")], { tools: { pay: act(paid, { needsApproval: true }) } });
    const slow = gate();
    const run = (flow, work) =>
      Promise.all([
        flow.agent("bot", bot, "go"),
        flow.wait("go"),
        flow.step(
          "a",
          work("a", () => slow.promise),
          { idempotent: true },
        ),
      ]);
    const { doc, deploy, ran } = setUp(run, { store });
    void deploy(run, {}, first.store).run(null);
    await until(async () => expect((await doc.status()).pending).toHaveLength(1));
    void first.kill();
    expect([await doc.cancel(), await doc.cancel()]).toEqual([true, false]);
    expect(await doc.recover()).toMatchObject({ status: "cancelled", waits: [], pending: [] });
    const tries = [doc.send("go", 1), doc.resume([{ callId: "bot/c0", approved: true }]), doc.retry()];
    for (const error of await Promise.all(tries.map(rejection))) expect(error.code).toBe("conflict");
    expect([ran, paid.mock.calls]).toEqual([["a"], []]);
  });

  test("changes nothing of a job that has completed", async () => {
    const { doc } = setUp(() => 1);
    await doc.run(null);
    expect([await doc.cancel(), (await doc.run(null)).output]).toEqual([false, 1]);
  });
});

describe("a signal", () => {
  test("interrupts a job, keeps what returns in time, and leaves the rest as a crash would", async () => {
    const stop = new AbortController();
    const unlessStopped = (ctx) => (stop.signal.aborted ? "again" : untilAborted(ctx));
    const { doc, ran } = setUp((flow, work) =>
      Promise.all([
        flow.step(
          "returns",
          work("returns", (ctx) => untilAborted(ctx).catch(() => "late")),
        ),
        flow.step("safe", work("safe", unlessStopped), { idempotent: true }),
        flow.step("unsafe", work("unsafe", unlessStopped)).catch(({ code }) => code),
      ]),
    );
    const running = doc.run(null, { signal: stop.signal });
    await until(() => expect(ran).toHaveLength(3));
    stop.abort();
    expect((await running).status).toBe("aborted");
    expect((await doc.run(null)).output).toEqual(["late", "again", "abandoned"]);
  });

  test("that fires while a step's start is being stored abandons nothing", async () => {
    const stop = new AbortController();
    const { doc, ran } = setUp((flow, work) => flow.step("a", work("a")));
    expect((await doc.run(null, { signal: stop.signal, onEvent: () => stop.abort() })).status).toBe("aborted");
    expect((await doc.run(null, { signal: stop.signal })).status).toBe("aborted");
    expect([(await doc.run(null)).output, ran]).toEqual(["a", ["a"]]);
  });
});

describe("a store that fails", () => {
  test.each([3, 4])(
    "at write %i stops the job before its next step, whatever it catches, and loses no result",
    async (nth) => {
      const inner = memoryStore();
      let count = 0;
      const append = (...args) => (++count >= nth ? Promise.reject(new Error("disk full")) : inner.append(...args));
      async function run(flow, work) {
        await flow.step("a", work("a")).catch(() => {});
        return flow.step("b", work("b"));
      }
      const { doc, ran } = setUp(run, { store: { ...inner, append } });
      expect(await rejection(doc.run(null))).toMatchObject({
        code: "store",
        message: expect.stringContaining("disk full"),
      });
      expect(ran).toEqual(nth === 3 ? [] : ["a"]);
      count = -Infinity;
      expect([(await doc.run(null)).output, ran]).toEqual(["b", ["a", "b"]]);
    },
  );

  test("or a log that is deleted under a run, lets no further step start", async () => {
    const { doc, store, ran } = setUp((flow, work) =>
      flow.step("a", () => store.delete("job")).finally(() => flow.step("b", work("b"))),
    );
    expect((await rejection(doc.run(null))).code).toBe("conflict");
    expect([ran, await store.list()]).toEqual([[], []]);
  });
});

describe("ownership", () => {
  test("a second run waits for a live one, and gives its result", async () => {
    const slow = gate();
    const run = (flow, work) =>
      flow.step(
        "a",
        work("a", () => slow.promise),
      );
    const { doc, deploy, store, ran } = setUp(run);
    const first = doc.run(null);
    await until(() => expect(ran).toHaveLength(1));
    const second = deploy(run, {}, elsewhere(store)).recover();
    setTimeout(slow.open, 5, "done");
    expect([(await first).output, (await second).output, ran]).toEqual(["done", "done", ["a"]]);
  });

  test("with no lock, a run that was taken over starts nothing more", async () => {
    const store = memoryStore();
    const slow = gate();
    const run = (flow, work) =>
      flow
        .step(
          "a",
          work("a", () => slow.promise),
        )
        .catch(() => {})
        .then(() => flow.step("b", work("b")));
    const { deploy, ran } = setUp(run, { store });
    const first = rejection(deploy(run, {}, withoutLock(store)).run(null));
    await until(() => expect(ran).toHaveLength(1));
    await deploy(run, {}, withoutLock(store)).recover();
    slow.open();
    expect([(await first).code, ran]).toEqual(["conflict", ["a", "b"]]);
  });

  /** Wakes the job by hand, as a server with no lock would be woken. */
  function server(store, run) {
    let onWake;
    const scheduler = { wake: async () => {}, listen: (_, listener) => (onWake = listener) };
    const doc = job(workflow({ name: "w", run: (_, flow) => run(flow) }), {
      store: withoutLock(store),
      id: "job",
      scheduler,
    });
    return { doc, wake: () => onWake("job") };
  }

  test("with no lock, a wake-up takes over only once the lease is over, and gives up on a crash loop", async () => {
    const store = memoryStore();
    let starts = 0;
    function dying() {
      const process = mortal(store);
      const crash = () => ++starts && process.kill();
      return { ...process, ...server(process.store, (flow) => flow.step("a", crash, { idempotent: true })) };
    }
    const first = dying();
    void first.doc.run(null);
    await first.died;
    await dying().wake();
    expect((await store.read("job")).filter(({ type }) => type === "run")).toHaveLength(1);
    for (let recovery = 0; recovery < 3; recovery++) {
      moveClock(61_000);
      const next = dying();
      await Promise.all([next.wake(), next.died]);
    }
    moveClock(61_000);
    const last = dying();
    await last.wake();
    expect([starts, (await last.doc.status()).error.code]).toEqual([4, "recovery"]);
  });
});
