import { serve } from "@hono/node-server";
import { workflowHandler } from "isolane/server";
import { pgBossScheduler, postgres, sqlStore } from "isolane/session";
import pg from "pg";
import PgBoss from "pg-boss";
import { front, runner } from "./app.ts";

const [desk, connectionString] = process.argv.slice(2) as [string, string];
const boss = new PgBoss({ connectionString, schedule: false, maintenanceIntervalSeconds: 1 });
boss.on("error", console.error);
await boss.start();
const store = sqlStore(postgres(new pg.Pool({ connectionString })));
const handle = workflowHandler({ ...runner(() => desk), ...front, store, scheduler: pgBossScheduler(boss) });
serve({ fetch: (request) => handle(request), hostname: "127.0.0.1", port: 0 }, ({ port }) => console.log(String(port)));
