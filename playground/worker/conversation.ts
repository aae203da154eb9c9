import { durableAgent } from "isolane/cloudflare";
import { r2Files } from "isolane/session";
import { type App, assistant } from "../agent/assistant.ts";
import type { Caller } from "./authorize.ts";
import type { Env } from "./env.ts";
import { keepList } from "./list.ts";
import { chosenModel } from "./models.ts";
import { quotaFor } from "./quota.ts";

export function appFor({ caller, env, id }: { caller: Caller; env: Env; id: string }): App {
  return { model: () => chosenModel(env, caller.model), quota: quotaFor(env, id) };
}

/** One Durable Object for each conversation. */
export const Conversation = durableAgent({
  agent: assistant,
  app: appFor,
  budget: async ({ app }) => ({ tokens: await app.quota?.tokensLeft() }),
  files: (env: Env) => r2Files(env.FILES),
  onChange: keepList,
});
