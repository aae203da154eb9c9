import { on } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import pg from "pg";
import { refundChat } from "./refund.ts";

export interface Race {
  id: string;
  lock: boolean;
  background: boolean;
  callId: string;
  expiresAt: number;
  delayMs: number;
}

const [role, connectionString] = process.argv.slice(2);
const pool = new pg.Pool({ connectionString, max: 4 });

/** Clocks differ between servers. An approver's is just before the deadline and the others' at it, so all try. */
async function take({ callId, expiresAt, delayMs, ...where }: Race): Promise<string> {
  Date.now = () => (role === "approver" ? expiresAt - 1 : expiresAt);
  const { chat, wakeUp } = refundChat(pool, where);
  await chat.pending();
  await sleep(delayMs);
  const acting = role === "approver" ? chat.resume([{ callId, approved: true }]) : wakeUp();
  const outcome = await acting.then(
    () => "ok",
    ({ code, message }) => (code === "conflict" ? code : message),
  );
  await chat.idle();
  return outcome;
}

process.send!("ready");
for await (const [race] of on(process, "message")) process.send!(await take(race));
