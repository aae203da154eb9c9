import { durableAgent, routeAgent, scheduleRun, unscheduleRun } from "isolane/cloudflare";
import { type Env, front, runner } from "./app.ts";

export class Conversation extends durableAgent(runner) {
  storage: any;

  constructor(state: any, env: Env) {
    super(state, env);
    this.storage = state.storage;
  }

  override async fetch(request: Request) {
    if (!request.url.endsWith("/inspect")) return super.fetch(request);
    const tables = this.storage.sql.exec("SELECT name FROM sqlite_master WHERE name LIKE 'isolane%'").toArray();
    return Response.json({ tables: tables.length, alarm: await this.storage.getAlarm() });
  }
}

/** `/test/:id/…` stands for the app's own server code. */
export default {
  async fetch(request: Request, env: Env & { CONVERSATION: any }) {
    const [, base, id = "", action] = new URL(request.url).pathname.split("/");
    const objects = env.CONVERSATION;
    if (base !== "test") return routeAgent(request, objects, { ...front, env });
    if (action === "schedule") return Response.json(await scheduleRun(objects, id, await request.json()));
    if (action === "unschedule") return Response.json(await unscheduleRun(objects, id, await request.json()));
    return objects.get(objects.idFromName(id)).fetch(request);
  },
};
