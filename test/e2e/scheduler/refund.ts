import { agent, tool } from "isolane";
import { postgres, type Scheduler, session, sqlStore } from "isolane/session";
import { scriptedModel } from "isolane/testing";
import type pg from "pg";
import * as z from "zod";

/** A conversation whose refund needs an approval within 30 seconds. Each refund is a row of the table `refunds`. */
export function refundChat(
  pool: pg.Pool,
  { id, lock, background }: { id: string; lock: boolean; background: boolean },
) {
  const refund = tool({
    description: "Refund",
    input: z.object({}),
    background,
    needsApproval: true,
    approvalTimeoutMs: 30_000,
    execute: () => pool.query("INSERT INTO refunds VALUES ($1)", [id]).then(() => "Refunded"),
  });
  const model = scriptedModel(({ messages }) => (messages.length === 1 ? { calls: [{ name: "refund" }] } : "Noted"));
  let listener: (id: string) => Promise<void>;
  const scheduler: Scheduler = { wake: async () => {}, listen: (_, onWake) => (listener = onWake) };
  const store = sqlStore(postgres(pool, { lock }));
  const chat = session(agent({ model, tools: { refund } }), { store, id, scheduler, pollMs: 25 });
  return { chat, wakeUp: () => listener(id) };
}
