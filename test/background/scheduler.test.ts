import { agent } from "isolane";
import { memoryStore, pgBossScheduler, session, timerScheduler } from "isolane/session";
import { afterEach, beforeEach, describe, expect, test, vi } from "vitest";
import { approve, caller, does, elsewhere, outcomes } from "./support.ts";

const DAY = 86_400_000;
beforeEach(() => vi.useFakeTimers({ toFake: ["Date", "setTimeout", "clearTimeout"] }));
afterEach(() => vi.useRealTimers());

describe("timerScheduler", () => {
  function listening() {
    const scheduler = timerScheduler();
    const onWake = vi.fn(async (_id: string) => {});
    scheduler.listen("h", onWake);
    return { scheduler, onWake };
  }

  test.each([1000, 100 * DAY])("wakes an id once, %d ms ahead and no sooner", async (ms) => {
    const { scheduler, onWake } = listening();
    await scheduler.wake("h", "a", Date.now() + ms);
    await vi.advanceTimersByTimeAsync(ms - 1);
    expect(onWake).not.toHaveBeenCalled();
    await vi.advanceTimersByTimeAsync(1);
    expect([onWake.mock.calls, vi.getTimerCount()]).toEqual([[["a"]], 0]);
  });

  test("a time in the past is now, and Infinity is never", async () => {
    const { scheduler, onWake } = listening();
    await scheduler.wake("h", "past", 0);
    await scheduler.wake("h", "never", Infinity);
    await vi.advanceTimersByTimeAsync(0);
    expect([onWake.mock.calls, vi.getTimerCount()]).toEqual([[["past"]], 0]);
  });

  test("requests for one time share a timer, and no other is replaced", async () => {
    const { scheduler, onWake } = listening();
    for (const ms of [2000, 1000, 1000, 3000]) await scheduler.wake("h", "a", Date.now() + ms);
    await scheduler.wake("h", "b", Date.now() + 1000);
    await vi.advanceTimersByTimeAsync(3000);
    expect(onWake.mock.calls.flat()).toEqual(["a", "b", "a", "a"]);
  });

  test("a wake-up waits for a listener of its own host, and goes to the latest", async () => {
    const { scheduler, onWake } = listening();
    const [earlier, latest] = [vi.fn(async () => {}), vi.fn(async () => {})];
    await scheduler.wake("other", "a", 0);
    await vi.advanceTimersByTimeAsync(60_000);
    scheduler.listen("other", earlier);
    scheduler.listen("other", latest);
    await vi.advanceTimersByTimeAsync(60_000);
    expect([onWake, earlier, latest].map(({ mock }) => mock.calls)).toEqual([[], [], [["a"]]]);
  });

  test("rejected wake-ups come again until one succeeds, and those of one id do not add up", async () => {
    const { scheduler, onWake } = listening();
    onWake.mockRejectedValue(new Error("Down."));
    for (let n = 0; n < 50; n++) await scheduler.wake("h", "a", Date.now() + n * 777);
    await vi.advanceTimersByTimeAsync(600_000);
    expect(vi.getTimerCount()).toBeLessThanOrEqual(2);
    onWake.mockClear().mockResolvedValue();
    await vi.advanceTimersByTimeAsync(10_000);
    expect([onWake.mock.calls.length > 0, vi.getTimerCount()]).toEqual([true, 0]);
  });

  test("a clock that was set back does not make a wake-up early", async () => {
    const { scheduler, onWake } = listening();
    await scheduler.wake("h", "a", Date.now() + 1000);
    vi.setSystemTime(Date.now() - 5000);
    await vi.advanceTimersByTimeAsync(5999);
    expect(onWake).not.toHaveBeenCalled();
    await vi.advanceTimersByTimeAsync(1);
    expect(onWake).toHaveBeenCalledOnce();
  });

  test("close() drops what waits, and what is asked for later", async () => {
    const { scheduler } = listening();
    await scheduler.wake("h", "a", Date.now() + 1000);
    scheduler.close();
    await scheduler.wake("h", "b", 0);
    expect(vi.getTimerCount()).toBe(0);
  });
});

describe.each([
  ["before", DAY / 2],
  ["after", 2 * DAY],
])("with timers, recover() after a restart %s the time", (_, downMs) => {
  async function restartAfter(begin: (chat: any) => Promise<unknown>, toolOptions = {}) {
    const model = caller();
    const refund = does(() => "refunded", { needsApproval: true, approvalTimeoutMs: DAY, ...toolOptions });
    const assistant = agent({ model, tools: { refund } });
    const [store, scheduler] = [memoryStore(), timerScheduler()];
    await begin(session(assistant, { store, id: "s", scheduler }));
    scheduler.close();
    const before = model.requests.length;
    vi.setSystemTime(Date.now() + downMs);
    await session(assistant, { store: elsewhere(store), id: "s", scheduler: timerScheduler() }).recover();
    await vi.advanceTimersByTimeAsync(DAY);
    await vi.waitFor(() => expect(model.requests.length - before).toBe(1));
  }

  test("starts scheduled input", () => restartAfter((chat) => chat.schedule({ input: "hi", at: Date.now() + DAY })));

  test.each([[{}], [{ background: true }]])("tells the model of a deadline, on a tool with %o", (more) =>
    restartAfter((chat) => chat.run("call refund"), more),
  );
});

test("pgBossScheduler names what is wrong with its arguments", () => {
  const boss: any = { createQueue() {}, send() {}, fetch() {}, deleteJob() {}, on() {} };
  expect(() => pgBossScheduler("postgres://localhost" as any)).toThrow("must be a started PgBoss");
  expect(() => pgBossScheduler(boss, { queue: "my app" })).toThrow("letters, digits");
  expect(() => pgBossScheduler(boss, { name: "app" } as any)).toThrow('Unknown key "name"');
});

/** Two servers on one store, whose wake-ups the test delivers by hand. */
function twoServers(toolOptions: object, sessionOptions = {}) {
  const execute = vi.fn(() => "refunded");
  const model = caller();
  const assistant = agent({ model, tools: { refund: does(execute, toolOptions) } });
  const store = memoryStore();
  const asked: number[] = [];
  const listeners: ((id: string) => Promise<void>)[] = [];
  const scheduler = {
    wake: async (_host: string, _id: string, at: number) => void asked.push(at),
    listen: (_host: string, onWake: (id: string) => Promise<void>) => void listeners.push(onWake),
  };
  const chat = session(assistant, { store, id: "s", scheduler, ...sessionOptions });
  session(assistant, { store: elsewhere(store), id: "s", scheduler, ...sessionOptions });
  const wakeBoth = () => Promise.all([...listeners, ...listeners].map((onWake) => onWake("s")));
  return { chat, store, model, execute, asked, wakeBoth };
}

describe.each([[{}], [{ background: true }]])("with an approval that waits, on a tool with %o", (more) => {
  async function waiting() {
    const servers = twoServers({ needsApproval: true, approvalTimeoutMs: DAY, ...more });
    const { pending } = await servers.chat.run("call refund");
    await servers.chat.idle();
    return { ...servers, pending };
  }

  test("an early wake-up writes nothing, and asks only for the deadline", async () => {
    const { store, asked, wakeBoth, pending } = await waiting();
    const before = await store.read("s");
    asked.length = 0;
    await wakeBoth();
    expect([await store.read("s"), new Set(asked)]).toEqual([before, new Set([pending[0].expiresAt])]);
  });

  test("repeated wake-ups at the deadline tell the model once, and then ask for no more", async () => {
    const { chat, model, execute, asked, wakeBoth } = await waiting();
    const before = model.requests.length;
    vi.setSystemTime(Date.now() + DAY);
    await wakeBoth();
    await chat.idle();
    asked.length = 0;
    await wakeBoth();
    expect([model.requests.length - before, execute.mock.calls, asked]).toEqual([1, [], []]);
  });

  test("the deadline's wake-up undoes no answer that came in time", async () => {
    const { chat, store, execute, wakeBoth, pending } = await waiting();
    await chat.resume(pending.map(approve));
    await chat.idle();
    const before = await store.read("s");
    vi.setSystemTime(Date.now() + DAY);
    await wakeBoth();
    expect([await store.read("s"), execute.mock.calls.length]).toEqual([before, 1]);
    expect(await outcomes(chat)).toEqual("background" in more ? ["refund:ok"] : []);
  });

  test("a wake-up after a deletion brings nothing back", async () => {
    const { chat, store, model, asked, wakeBoth } = await waiting();
    await chat.schedule({ input: "hello", at: Date.now() + DAY });
    await chat.delete();
    const before = model.requests.length;
    asked.length = 0;
    vi.setSystemTime(Date.now() + DAY);
    await wakeBoth();
    expect([await store.list(), model.requests.length, asked]).toEqual([[], before, []]);
  });
});

test("a wake-up that fails goes to the session's onError, and rejects so that it comes again", async () => {
  const onError = vi.fn();
  let wake: any;
  const store = { ...memoryStore(), read: () => Promise.reject(new Error("Down.")) };
  const scheduler = { wake: async () => {}, listen: (_: string, onWake: unknown) => (wake = onWake) };
  session(agent({ model: caller() }), { store, id: "s", scheduler, onError });
  await expect(wake("s")).rejects.toThrow("Down.");
  expect(onError.mock.calls).toMatchObject([[{ code: "store" }]]);
});

test("a wake-up is still to come when a log is deleted, however long its files took", async () => {
  const slowly = async () => void vi.setSystemTime(Date.now() + 60_000);
  const { chat, store, asked } = twoServers({}, { files: { get() {}, put() {}, delete: slowly } });
  await chat.run("hello");
  const remove = store.delete;
  let isCovered = false;
  vi.spyOn(store, "delete").mockImplementation((id) => {
    isCovered = asked.some((at) => at > Date.now());
    return remove(id);
  });
  await chat.delete();
  expect(isCovered).toBe(true);
});
