import { durableJob, durableWorkflow, objectLogs, routeWorkflow } from "isolane/cloudflare";
import { front, runner } from "./app.ts";

const Hosted = durableWorkflow({
  ...runner((env) => env.DESK),
  async onChange({ id, status }, { env }: any) {
    await env.BUCKET.put(id, status);
  },
});

export class Review extends Hosted {
  readonly #storage: any;

  constructor(state: any, env: any) {
    super(state, env);
    this.#storage = state.storage;
  }

  override async fetch(request: Request) {
    if (!request.url.endsWith("/storage")) return super.fetch(request);
    const tables = this.#storage.sql.exec("SELECT name FROM sqlite_master WHERE name LIKE 'isolane%'").toArray();
    return Response.json({ alarm: await this.#storage.getAlarm(), tables: tables.length });
  }
}

/** `/test/:id/:method` calls server code, or looks at what is kept of the job. */
async function serverCode(env: any, id: string, method: string, args: unknown[]) {
  if (method === "index") return (await env.BUCKET.get(id))?.text();
  if (method === "log") return objectLogs(env.REVIEW).read(id);
  if (method === "storage")
    return (await env.REVIEW.get(env.REVIEW.idFromName(id)).fetch("http://test/storage")).json();
  return durableJob(env.REVIEW, id)[method](...args);
}

export default {
  async fetch(request: Request, env: any) {
    const [, area, id, method] = new URL(request.url).pathname.split("/");
    if (area !== "test") return routeWorkflow(request, env.REVIEW, front);
    const value = await serverCode(env, id!, method!, await request.json()).catch(({ code }) => ({ thrown: code }));
    return Response.json(value ?? null);
  },
};
