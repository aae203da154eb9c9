import { conversation, durableAgent, durableJob, durableWorkflow, objectLogs, routeAgent } from "isolane/cloudflare";
import { inspector } from "isolane/inspector";
import { workflow } from "isolane/workflow";
import { COMPLAINT, shopAgent } from "../../inspector/shop.ts";

const agent = shopAgent();
const onChange = ({ id }, { env }) => env.DB.prepare("INSERT OR IGNORE INTO logs VALUES (?)").bind(id).run();

class Base {
  constructor(readonly ctx: any) {}
}

export class Conversation extends durableAgent({ agent, onChange }, Base) {
  override async fetch(request: Request) {
    if (!request.url.endsWith("/spoil")) return super.fetch(request);
    this.ctx.storage.sql.exec("UPDATE isolane_log SET data = '{' WHERE seq = 5");
    return new Response();
  }
}

export const Job = durableWorkflow({
  workflow: workflow({ run: (_, flow) => flow.step("load", () => 1).then(() => flow.wait("sign-off")) }),
  onChange,
});

const inspect = inspector({
  authorize: (request) => request.headers.get("x-user") === "staff",
  store: (env: any) =>
    objectLogs([env.CONVERSATION, env.JOB], {
      async list({ prefix = "", after = "", limit = 100 } = {}) {
        const query = "SELECT id FROM logs WHERE id > ? AND instr(id, ?) = 1 ORDER BY id LIMIT ?";
        return (await env.DB.prepare(query).bind(after, prefix, limit).raw()).flat();
      },
    }),
});

async function fill(env: any): Promise<Response> {
  await env.DB.exec("CREATE TABLE logs (id TEXT PRIMARY KEY)");
  for (const id of ["ann", "ben"]) await conversation(env.CONVERSATION, id).send(COMPLAINT, { caller: id });
  await conversation(env.CONVERSATION, "ann").answer({ callId: "refund", approved: true }, { caller: "maria" });
  await durableJob(env.JOB, "review").start(null, { caller: "importer" });
  return new Response();
}

export default {
  fetch(request: Request, env: any) {
    const { pathname } = new URL(request.url);
    const object = () => env.CONVERSATION.get(env.CONVERSATION.idFromName("ben"));
    if (pathname === "/inspector") return inspect(request, env);
    if (pathname === "/fill") return fill(env);
    if (pathname.startsWith("/api/"))
      return routeAgent(request, env.CONVERSATION, { basePath: "/api", authorize: () => true });
    // As a Worker does that passes requests on to a subclass's own routes.
    return object().fetch(request);
  },
};
