import { type ChildProcess, fork } from "node:child_process";
import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import pg from "pg";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { bundle, tempFolder } from "../support/e2e.ts";
import { startPostgres } from "../support/postgres.ts";
import type { Race } from "./scheduler/racer.ts";
import { refundChat } from "./scheduler/refund.ts";

const postgres = await startPostgres();
const RACES = 12;

describe.skipIf(!postgres)("four processes approve a call while four are woken for its deadline", () => {
  const pool = new pg.Pool({ connectionString: postgres?.url });
  const folder = tempFolder();
  const children: ChildProcess[] = [];

  beforeAll(async () => {
    await pool.query("CREATE TABLE refunds (id text)");
    const program = join(folder.path, "racer.mjs");
    writeFileSync(program, await bundle("test/e2e/scheduler/racer.ts", { platform: "node" }));
    for (let n = 0; n < 8; n++) children.push(fork(program, [n < 4 ? "approver" : "deadline", postgres!.url]));
    await Promise.all(children.map((child) => once(child, "message")));
  });
  afterAll(async () => {
    for (const child of children) child.kill("SIGKILL");
    await pool.end();
    await postgres?.stop();
    folder.remove();
  });

  /** Gives the call's status. The approvers start `leadMs` before the others, or after them if that is negative. */
  async function race(where: Pick<Race, "id" | "lock" | "background">, leadMs: number): Promise<string> {
    const { chat } = refundChat(pool, where);
    const [{ call, expiresAt }] = (await chat.run("Refund me")).pending as any;
    const outcomes = await Promise.all(
      children.map(async (child, n) => {
        child.send({ ...where, callId: call.id, expiresAt, delayMs: Math.max(n < 4 ? -leadMs : leadMs, 0) });
        return (await once(child, "message"))[0];
      }),
    );
    const messages: readonly any[] = await chat.messages();
    const results = messages.flatMap((each) => each.notice ?? (each.role === "tool" && !each.background ? each : []));
    const { status } = results[0];
    const ran = status === "ok" ? 1 : 0;
    expect({
      results: results.length,
      refunds: (await pool.query("SELECT 1 FROM refunds WHERE id = $1", [where.id])).rowCount,
      approvals: outcomes.slice(0, 4).sort(),
      wakeUps: outcomes.slice(4),
      replies: messages.filter(({ role }) => role === "assistant").length,
    }).toEqual({
      results: 1,
      refunds: ran,
      approvals: [...Array(4 - ran).fill("conflict"), ...Array(ran).fill("ok")],
      wakeUps: Array(4).fill("ok"),
      replies: where.background ? 3 : 2,
    });
    return status;
  }

  test.each([
    { lock: true, background: true },
    { lock: true, background: false },
    { lock: false, background: true },
    { lock: false, background: false },
  ])("the tool ran once or was denied, never both, with %o", async (kind) => {
    const statuses = new Set<string>();
    let leadMs = 0;
    // The loser gets more of a head start each time, which keeps the race close on any machine.
    for (let n = 0; n < RACES || (statuses.size < 2 && n < 3 * RACES); n++) {
      const status = await race({ ...kind, id: `${kind.lock}-${kind.background}-${n}` }, leadMs);
      statuses.add(status);
      leadMs += (status === "ok" ? -1 : 1) * (statuses.size < 2 ? 5 * (n + 1) : 5);
    }
    expect(statuses).toEqual(new Set(["ok", "denied"]));
  });
});
