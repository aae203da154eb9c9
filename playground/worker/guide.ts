import { durableWorkflow } from "isolane/cloudflare";
import { guide } from "../agent/guide.ts";
import { appFor } from "./conversation.ts";
import { query } from "./database.ts";
import type { Env } from "./env.ts";

/** One Durable Object for each job. The table of their ids is what lets the inspector list them. */
export const Guide = durableWorkflow({
  workflow: guide,
  app: appFor,
  onChange: ({ id, status }, { env }: { env: Env }) =>
    query(env, status === "deleted" ? "DELETE FROM jobs WHERE id = ?" : "INSERT OR IGNORE INTO jobs VALUES (?)", id),
});
