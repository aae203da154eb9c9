import { agent, type Store } from "isolane";
import { chat as openChat } from "isolane/client";
import { memoryStore } from "isolane/session";
import { afterEach, describe, expect, onTestFinished, test, vi } from "vitest";
import { deleteSession } from "../../src/session/operations.ts";
import { sessionConfig } from "../../src/session/session.ts";
import { echo, elsewhere, failure, gate, lines, on, rambling, worker } from "./support.ts";

afterEach(() => vi.useRealTimers());

describe("with no lock", () => {
  test("a run notices that its log was deleted, and halts its tool", async () => {
    const [store, { assistant, entered, signals }] = [memoryStore(), worker()];
    const running = failure(on(assistant, elsewhere(store), { pollMs: 2 }).run("work"));
    await entered;
    await store.delete("s");
    expect((await running).message).toContain("was deleted");
    expect(signals[0]!.aborted).toBe(true);
    expect(await store.list()).toEqual([]);
  });

  test.each([true, false])(
    "a run stays out of a log that was deleted and has grown just as long again (checksAfter: %s)",
    async (checksAfter) => {
      const store = memoryStore();
      async function begin() {
        const finish = gate();
        const { assistant, entered } = worker(() => finish.opened);
        const running = on(assistant, elsewhere(store, { checksAfter }), { pollMs: 1e9 }).run("work");
        await entered;
        return { running, finish: finish.open };
      }
      const old = await begin();
      await store.delete("s");
      const fresh = await begin();
      const before = await store.read("s");
      old.finish();

      expect((await failure(old.running)).message).toContain("was deleted");
      expect(await store.read("s")).toEqual(before);
      fresh.finish();
      expect((await fresh.running).status).toBe("completed");
    },
  );

  test("a deletion from another server stops the run first", async () => {
    const [store, { assistant, entered }] = [memoryStore(), worker()];
    const running = on(assistant, elsewhere(store), { pollMs: 2 }).run("work");
    await entered;
    await deleteSession(sessionConfig(assistant, { store: elsewhere(store), id: "s", pollMs: 2 }));
    expect((await running).status).toBe("aborted");
    expect(await store.list()).toEqual([]);
  });

  test("a run that the store failed does not count as running", async () => {
    const store = memoryStore();
    let writes = 0;
    const append: Store["append"] = (...values) =>
      ++writes === 2 ? Promise.reject(new Error("disk")) : store.append(...values);
    const failing = on(agent({ model: echo() }), elsewhere(store, { append }));
    const page = openChat({ session: failing });
    onTestFinished(page.close);
    expect(await page.send("hi")).toMatchObject({ status: "failed", error: { code: "store" } });
    expect((await failing["~host"].snapshot()).running).toBe(false);
    expect(await failing.steer("more")).toBe(false);
  });

  test("a send just after a stop from elsewhere lets the stopped run store its text", async () => {
    const [store, { assistant }] = [memoryStore(), worker()];
    const { running } = await rambling(on(assistant, elsewhere(store), { pollMs: 5 }));
    const other = on(assistant, elsewhere(store));
    await other.stop();
    const { messages } = await other.run("hi");
    expect((await running).status).toBe("aborted");
    expect(lines(messages)).toEqual(["user:ramble", "assistant:half", "user:hi", "assistant:fine"]);
  });

  test("a stopped run that is taken over before it has heard still ends as aborted", async () => {
    const [store, release] = [memoryStore(), gate()];
    const { assistant, entered } = worker(() => release.opened);
    const running = on(assistant, elsewhere(store), { pollMs: 1e6 }).run("work");
    await entered;
    const other = on(assistant, elsewhere(store), { pollMs: 2 });
    await other.stop();
    await other.run("hi");
    release.open();
    expect((await running).status).toBe("aborted");
    const { run } = (await store.read("s"))[0] as any;
    const sent: any[] = [];
    for await (const batch of other["~host"].follow({ run })) sent.push(...batch);
    expect(sent.at(-1).event).toMatchObject({ type: "end", status: "aborted" });
  });

  test("a follower gives up on a dead run a few polls and two graces after its stop", async () => {
    vi.useFakeTimers();
    const store = elsewhere(memoryStore());
    await store.append("s", 0, [{ v: 1, id: "1", type: "run", run: "dead" }]);
    const chat = on(agent({ model: echo() }), store);
    const ended = vi.fn();
    void chat["~host"].follow().next().then(ended);
    await chat.stop();
    await vi.advanceTimersByTimeAsync(1000);
    expect(ended).not.toHaveBeenCalled();
    await vi.advanceTimersByTimeAsync(1250);
    expect(ended.mock.calls[0]![0].value).toMatchObject([{ event: { type: "end", status: "aborted" } }]);
  });
});
