// isolane on a Durable Object, under /object, and on D1, under /d1.
import { DurableObject } from "cloudflare:workers";
import { durableAgent, routeAgent } from "isolane/cloudflare";
import { handler } from "isolane/server";
import { d1, durableObjectSql, sqlStore } from "isolane/session";
import { assistant, seed } from "./conversation.mjs";
import { countRows, counts, countsResponse } from "./count-rows.mjs";

export class Conversation extends durableAgent({ agent: assistant }, DurableObject) {
  constructor(ctx, env) {
    countRows(ctx);
    super(ctx, env);
  }

  seed(id, turns) {
    return seed(sqlStore(durableObjectSql(this.ctx.storage)), id, turns);
  }
}

function countingD1({ DB }) {
  async function batch(statements) {
    const replies = await DB.batch(statements);
    for (const { meta } of replies) {
      counts.read += meta.rows_read;
      counts.written += meta.rows_written;
    }
    return replies;
  }
  return sqlStore(d1({ prepare: (sql) => DB.prepare(sql), batch }));
}

const authorize = () => true;
const onD1 = handler({ agent: assistant, store: countingD1, authorize, basePath: "/d1" });

export default {
  async fetch(request, env, ctx) {
    const [, host, id, action, turns] = new URL(request.url).pathname.split("/");
    if (host === "counts") return countsResponse();
    if (action === "seed") {
      const seeding = host === "d1" ? seed(countingD1(env), id, +turns) : env.CHAT.getByName(id).seed(id, +turns);
      return Response.json(await seeding);
    }
    counts.requests++;
    if (host === "d1") return onD1(request, env, ctx);
    return routeAgent(request, env.CHAT, { authorize, basePath: "/object", socket: true });
  },
};
