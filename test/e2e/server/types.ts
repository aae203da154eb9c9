import { DurableObject } from "cloudflare:workers";
import type { Agent } from "isolane";
import { conversation, durableAgent, routeAgent } from "isolane/cloudflare";
import { durableObjectSql, r2Files, sqlFiles } from "isolane/session";

/** As `wrangler types` writes it. */
interface Env {
  CONVERSATION: DurableObjectNamespace<Conversation>;
  BUCKET: R2Bucket;
  DB: D1Database;
}

declare const agent: Agent<{ env: Env; user: string }>;

export class Conversation extends durableAgent(
  {
    agent,
    app: ({ env, caller }: { env: Env; caller: string }) => ({ env, user: caller }),
    files: (env) => r2Files(env.BUCKET),
    budget: ({ app }) => ({ tokens: app.user.length }),
    onChange: ({ id }, { env }) => env.DB.prepare("").bind(id).run(),
  },
  DurableObject<Env>,
) {
  async remind(at: number) {
    await this.ctx.storage.setAlarm(at);
    return this.env.DB.prepare("").first<number>();
  }

  override async alarm() {}

  override fetch(request: Request) {
    return super.fetch(request);
  }
}

declare const plain: Agent;

export class Bare extends durableAgent(
  { agent: plain, files: (_, storage) => sqlFiles(durableObjectSql(storage)) },
  DurableObject,
) {}
export declare const bare: DurableObjectNamespace<Bare>;

export default {
  async fetch(request, env) {
    const stub = env.CONVERSATION.getByName("a");
    (await stub.remind(1)) satisfies number | null;
    // @ts-expect-error a time is a number
    await stub.remind("soon");
    await conversation(env.CONVERSATION, "a").send("hi");
    return routeAgent(request, env.CONVERSATION, {
      authorize: () => new Response(null, { status: 401 }),
      socket: true,
    });
  },
} satisfies ExportedHandler<Env>;
