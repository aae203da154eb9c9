import { serve } from "@hono/node-server";
import { handler } from "isolane/server";
import { pgBossScheduler, postgres, sqlStore } from "isolane/session";
import pg from "pg";
import PgBoss from "pg-boss";
import { callMethod, runnerWith } from "./app.ts";

const [ledger, connectionString] = process.argv.slice(2) as [string, string];
const boss = new PgBoss({ connectionString, schedule: false, maintenanceIntervalSeconds: 1 });
boss.on("error", console.error);
await boss.start();
const chats = handler({
  ...runnerWith(() => ledger),
  store: sqlStore(postgres(new pg.Pool({ connectionString }))),
  scheduler: pgBossScheduler(boss, { onError: console.error }),
  authorize: () => false,
});
const fetch = (request: Request) => callMethod(request, chats.conversation);
serve({ fetch, hostname: "127.0.0.1", port: 0 }, ({ port }) => console.log(String(port)));
