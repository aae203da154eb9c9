import { setTimeout as sleep } from "node:timers/promises";
import { afterAll, beforeAll, expect, test, vi } from "vitest";
import type { Server } from "../server/rig.ts";
import { Ledger } from "./ledger.ts";

const PATIENCE = { timeout: 90_000, interval: 100 };
const ROUNDS = 3;
const LONGEST_CHECK_MS = 11_000;

let seed = Number(process.env.SEED ?? 7);
function random(below: number): number {
  seed = (seed * 48_271) % 2_147_483_647;
  return seed % below;
}

async function call(server: Server, id: string, method: string, ...args: unknown[]): Promise<any> {
  const response = await fetch(`${server.url}/${id}/${method}`, { method: "POST", body: JSON.stringify(args) });
  if (!response.ok) throw new Error(`${method} of ${id} failed: ${server.log()}`);
  return response.json();
}

/** An id begins with the kind of its conversation. */
const kindOf = (id: string) => id.split("-")[0]!;

/** How many notices each kind of conversation ends with. */
const NOTICES: Record<string, number> = { work: 3, waiting: 0, run: 0, notice: 1 };

/** Leaves conversations of every kind in the middle of something, and kills the server. Gives their ids. */
async function crash(server: Server, ledger: Ledger, round: number): Promise<string[]> {
  const ids = [`deleted-${round}`, `waiting-${round}`, `run-${round}`, `notice-${round}`];
  const [deleted, waiting, run, notice] = ids as [string, string, string, string];
  await vi.waitFor(() => expect(ledger.index.get(deleted)).toEqual({ running: false, waiting: 1 }), PATIENCE);
  await ledger.losingChanges(async () => {
    await call(server, deleted, "delete");
    await call(server, waiting, "send", "refund");
    await call(server, run, "schedule", { input: "Good morning", at: Date.now() + random(3000) });
    await call(server, notice, "schedule", { input: "Day two", at: Date.now() + random(3000), notice: true });
    // Each begins at another time, so that one kill finds them at different points.
    for (let n = 0; n < 6; n++) {
      ids.push(`work-${round}-${n}`);
      await sleep(random(300));
      await call(server, ids.at(-1)!, "send", "work", { wait: false });
    }
    await sleep(random(300));
    await server.kill();
  });
  return ids;
}

/** The tests that a host with a scheduler must pass, with `count` servers on one store. */
export function testCrashes(count: number, start: (ledger: string) => Promise<Server>): void {
  const ledger = new Ledger();
  const ids: string[] = [];
  const logs = new Map<string, { messages: any[]; pending: any[]; background: any[] }>();
  const ofKind = (kind: string) => [...logs].filter(([id]) => kindOf(id) === kind);
  let index: Ledger["index"];

  beforeAll(async () => {
    const url = await ledger.open();
    const startAll = () => Promise.all(Array.from({ length: count }, () => start(url)));
    let servers = await startAll();
    for (let round = 0; round < ROUNDS; round++) await call(servers[0]!, `deleted-${round}`, "send", "refund");
    // The checks of those runs pass first, so that only a deletion's own wake-up can tell the index of it.
    await sleep(LONGEST_CHECK_MS);
    for (let round = 0; round < ROUNDS; round++) {
      ids.push(...(await crash(servers[round % count]!, ledger, round)));
      servers[round % count] = await start(url);
    }

    // No request from here on. Every server is killed once more, while it carries on what the others left.
    const before = ledger.starts.length;
    await vi.waitFor(() => expect(ledger.starts.length).toBeGreaterThan(before), PATIENCE);
    await sleep(random(500));
    await Promise.all(servers.map(({ kill }) => kill()));
    servers = await startAll();

    const kept = ids.filter((id) => kindOf(id) !== "deleted");
    await vi.waitFor(() => {
      expect(kept.filter((id) => ledger.answered.get(id) !== NOTICES[kindOf(id)])).toEqual([]);
      expect([...ledger.index.keys()].sort()).toEqual(kept.sort());
      expect([...ledger.index].filter(([, { running }]) => running)).toEqual([]);
    }, PATIENCE);
    index = new Map(ledger.index);

    for (const id of ids) {
      const read = (method: string) => call(servers[0]!, id, method);
      const [messages, pending, background] = await Promise.all(["messages", "pending", "background"].map(read));
      logs.set(id, { messages, pending, background });
    }
    await Promise.all(servers.map(({ kill }) => kill()));
  });
  afterAll(() => ledger.close());

  const noticesIn = (messages: any[]) => messages.flatMap(({ notice }) => notice ?? []);

  test("the work finishes with no request, and each outcome enters once", () => {
    expect(ofKind("work")).toHaveLength(ROUNDS * 6);
    for (const [id, { messages, background }] of ofKind("work")) {
      const outcomes = noticesIn(messages).map(({ callId, status }) => [callId, "ended", status]);
      expect(outcomes.sort(), id).toEqual(
        background.map(({ callId, state, status }) => [callId, state, status]).sort(),
      );
      expect([outcomes.length, messages.at(-1).role], id).toEqual([3, "assistant"]);
    }
  });

  test("no tool ran twice, and each that is said to have run did", () => {
    expect([...ledger.starts].sort()).toEqual([...new Set(ledger.starts)].sort());
    const calls = ofKind("work").flatMap(([id, { background }]) => background.map((each) => ({ id, ...each })));
    for (const { id, name, input, status } of calls) {
      expect(name === "research" ? ["ok"] : ["ok", "abandoned"], id).toContain(status);
      if (name === "charge" && status === "ok") expect(ledger.starts).toContain(`${id}/${input.item}`);
    }
    // Or the kills missed the tools, and this proves nothing.
    expect(new Set(calls.map(({ status }) => status))).toEqual(new Set(["ok", "abandoned"]));
    expect(ledger.starts.filter((start) => start.endsWith("/refund"))).toEqual([]);
  });

  test("the index that onChange keeps agrees with the logs, deletions included", () => {
    const stored = [...logs].filter(([, { messages }]) => messages.length > 0);
    expect(index).toEqual(
      new Map(stored.map(([id, { pending }]) => [id, { running: false, waiting: pending.length }])),
    );
    expect(ofKind("deleted").map(([, { messages }]) => messages)).toEqual(Array(ROUNDS).fill([]));
    expect(ofKind("waiting").map(([id]) => index.get(id)?.waiting)).toEqual(Array(ROUNDS).fill(1));
  });

  test("a scheduled run and a scheduled notice each start once", () => {
    const outline = (kind: string) =>
      ofKind(kind).map(([, { messages }]) => messages.map(({ role, notice }) => notice?.type ?? role));
    expect(outline("run")).toEqual(Array(ROUNDS).fill(["user", "assistant"]));
    expect(outline("notice")).toEqual(Array(ROUNDS).fill(["scheduled", "assistant"]));
  });
}
