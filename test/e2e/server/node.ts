import { serve } from "@hono/node-server";
import { Hono } from "hono";
import { handler } from "isolane/server";
import { memoryStore, postgres, sqlStore } from "isolane/session";
import pg from "pg";
import { front, runner } from "./app.ts";

const [desk, connectionString] = process.argv.slice(2);
const env = { DESK: desk! };
const store = connectionString ? sqlStore(postgres(new pg.Pool({ connectionString }))) : memoryStore();
const handle = handler({ ...runner, ...front, store, pollMs: 25, heartbeatMs: 200 });
const app = new Hono().all("/api/*", (c) => handle(c.req.raw, env));
serve({ fetch: app.fetch, hostname: "127.0.0.1", port: 0 }, ({ port }) => console.log(String(port)));
