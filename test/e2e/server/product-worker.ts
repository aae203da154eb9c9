import { DurableObject } from "cloudflare:workers";
import { conversation, durableAgent, routeAgent, scheduleRun } from "isolane/cloudflare";
import { r2Files } from "isolane/session";
import { front, runner } from "./app.ts";

/** Slow, so that a crash often falls between a write and the index's hearing of it. */
async function onChange({ id, running, pending, deleted }: any, { env }: any) {
  await new Promise((resolve) => setTimeout(resolve, Math.random() * 150));
  await env.DB.batch([
    env.DB.prepare("CREATE TABLE IF NOT EXISTS chats (id TEXT PRIMARY KEY, running INTEGER, waiting INTEGER)"),
    deleted
      ? env.DB.prepare("DELETE FROM chats WHERE id = ?").bind(id)
      : env.DB.prepare("INSERT OR REPLACE INTO chats VALUES (?, ?, ?)").bind(id, Number(running), pending.length),
  ]);
}

/** What each object has been asked for, outside the objects so that looking wakes none. */
const activity: Record<string, { made: number; queries: number; rowsRead: number; failUntil?: number }> = {};

function countActivity(ctx: any) {
  const key = ctx.id.toString();
  activity[key] ??= { made: 0, queries: 0, rowsRead: 0 };
  const counts = activity[key];
  const exec = ctx.storage.sql.exec.bind(ctx.storage.sql);
  counts.made++;
  ctx.storage.sql.exec = (...args: unknown[]) => {
    if (Date.now() < (counts.failUntil ?? 0)) throw new Error("The disk is busy");
    counts.queries++;
    const cursor = exec(...args);
    const rows = cursor.toArray();
    counts.rowsRead += cursor.rowsRead;
    return { toArray: () => rows };
  };
}

export class Conversation extends durableAgent(
  { ...runner, onChange, files: (env: any) => r2Files(env.BUCKET) },
  DurableObject<any>,
) {
  constructor(ctx: any, env: any) {
    countActivity(ctx);
    super(ctx, env);
  }

  async remind(at: number) {
    await this.ctx.storage.setAlarm(at);
  }

  override async alarm() {
    this.ctx.storage.sql.exec("CREATE TABLE IF NOT EXISTS reminders (at REAL)");
    this.ctx.storage.sql.exec("INSERT INTO reminders VALUES (?)", Date.now());
  }

  realAlarm() {
    return Object.getPrototypeOf(this.ctx.storage).getAlarm.call(this.ctx.storage);
  }

  async inspect() {
    const { sql } = this.ctx.storage;
    const tables = sql.exec("SELECT name FROM sqlite_master WHERE type = 'table' AND name NOT LIKE '\\_%' ESCAPE '\\'");
    const names = tables.toArray().map(({ name }) => name);
    const reminders = names.includes("reminders") ? sql.exec("SELECT at FROM reminders").toArray() : [];
    return { tables: names.sort(), reminders, alarm: await this.ctx.storage.getAlarm() };
  }
}

/** The released form, with an index and no `files`. */
export const Standalone = durableAgent({ ...runner, onChange });

/** `/test/:id/…` stands for the app's own server code. An id that begins with "plain" is a standalone object's. */
export default {
  async fetch(request: Request, env: any) {
    const [, base, id = "", action = ""] = new URL(request.url).pathname.split("/");
    const objects = id.startsWith("plain") ? env.STANDALONE : env.CONVERSATION;
    const cors = { origin: ["https://app.test", "*"] };
    if (base !== "test")
      return routeAgent(request, objects, { ...front, maxBodyBytes: undefined, cors, socket: true, env });
    const args: any = await request.json();
    const actions: any = {
      ...conversation(objects, id),
      index: async () => (await env.DB.prepare("SELECT * FROM chats ORDER BY id").all()).results,
      activity: async () => activity[objects.idFromName(id).toString()],
      breakStorage: async (failUntil: number) =>
        Object.assign(activity[objects.idFromName(id).toString()]!, { failUntil }),
      realAlarm: () => objects.getByName(id).realAlarm(),
      schedule: (options: any) => scheduleRun(objects, id, options),
      remind: (at: number) => objects.getByName(id).remind(at),
      inspect: () => objects.getByName(id).inspect(),
    };
    const failed = ({ code, message }: any) => ({ error: { code, message } });
    return Response.json((await actions[action](...args).then((value: unknown) => value, failed)) ?? null);
  },
};
