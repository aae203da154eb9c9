import { memoryStore, timerScheduler } from "isolane/session";
import { job, workflow } from "isolane/workflow";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { onFakeClock, pass } from "../core/kit.ts";
import { act, boom, elsewhere, mortal, usingTools } from "./kit.ts";

const DAY = 86_400_000;

function scheduled(run, options = {}) {
  const scheduler = timerScheduler();
  const store = memoryStore();
  const open = (definition = {}, on = store) =>
    job(workflow({ name: "flow", run: (_, flow) => run(flow), ...definition }), {
      store: on,
      id: "a",
      scheduler,
      ...options,
    });
  onTestFinished(scheduler.close);
  return { doc: open(), open, store, scheduler };
}

describe("with a scheduler, no caller is needed for", () => {
  onFakeClock();

  test("a sleep and a value, and `app` is built for the run", async () => {
    const run = async (flow) => [await flow.sleep("nap", DAY), await flow.wait("go"), flow.app];
    const { doc } = scheduled(run, { app: ({ id }) => `app of ${id}` });
    await doc.run();
    await pass(DAY - 1);
    expect((await doc.status()).waits).toMatchObject([{ name: "nap" }]);
    await pass(1);
    expect((await doc.status()).waits).toEqual([{ name: "go" }]);
    await doc.send("go", 1);
    await pass(1);
    expect((await doc.status()).output).toEqual([null, 1, "app of a"]);
    await pass(DAY);
  });

  test("the deadline of a wait or an approval", async () => {
    const pay = vi.fn();
    const { bot } = usingTools({ pay: act(pay, { needsApproval: true, approvalTimeoutMs: DAY }) });
    const { doc } = scheduled(async (flow) => [
      (await flow.agent("payer", bot, "pay")).text,
      await flow.wait("go", { timeoutMs: DAY }).catch(({ code }) => code),
    ]);
    await doc.run();
    await pass(3 * DAY);
    expect((await doc.status()).output).toEqual([expect.stringContaining("Nobody answered in time"), "timeout"]);
    expect(pay).not.toHaveBeenCalled();
  });

  test("a run that was interrupted", async () => {
    const stop = new AbortController();
    const { doc } = scheduled((flow) => flow.step("a", () => stop.abort()).then(() => flow.step("b", () => "done")));
    expect((await doc.run(undefined, { signal: stop.signal })).status).toBe("aborted");
    await pass(DAY);
    expect((await doc.status()).output).toBe("done");
  });

  test("a run whose process died", async () => {
    const work = ({ attempt }) => (attempt === 1 ? process.kill() : "done");
    const { open, store } = scheduled((flow) => flow.step("a", work, { idempotent: true }));
    const process = mortal(store);
    await Promise.race([open({}, process.store).run(), process.died]);
    const doc = open({}, elsewhere(store));
    await pass(15_000);
    expect((await doc.status()).output).toBe("done");
    // The dead process's own timers.
    vi.clearAllTimers();
  });
});

describe("`onError` is told of", () => {
  onFakeClock();

  test("a failure in a run that the scheduler began", async () => {
    const onError = vi.fn();
    const { doc } = scheduled((flow) => flow.sleep("nap", 1).then(() => flow.step("a", boom("no stock"))), { onError });
    await doc.run();
    await pass(DAY);
    expect(onError.mock.calls).toMatchObject([[{ message: "no stock", step: "a" }]]);
  });

  test("a job that is due under another version, which goes on once its own is back", async () => {
    const onError = vi.fn();
    const { doc, open } = scheduled((flow) => flow.sleep("nap", 1), { onError });
    await doc.run();
    open({ version: 2 });
    await pass(1);
    expect(onError.mock.calls).toMatchObject([[{ code: "conflict" }]]);
    open();
    await pass(DAY);
    expect((await doc.status()).status).toBe("completed");
  });
});

test("a workflow with no name is refused a scheduler", () => {
  const options = { store: memoryStore(), id: "a", scheduler: timerScheduler() };
  expect(() => job(workflow({ run() {} }), options)).toThrow("by its name");
});
