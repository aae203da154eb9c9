import { durableAgent, routeAgent } from "isolane/cloudflare";
import { assistant } from "../agent/assistant.ts";
import { type Door, doorFor, unlock } from "./door.ts";
import type { Env } from "./env.ts";
import { choicesIn, chosenModel } from "./models.ts";
import { owns, prefixOf, readCookie, setCookie } from "./visitor.ts";

/** Stored with each run, so that one which is resumed or recovered keeps its model. */
type Caller = { model: string | undefined };

/** What the page is told as it opens. */
export interface Welcome {
  readonly prefix: string;
  readonly door: Door;
  readonly models: readonly { id: string; label: string }[];
}

export const Conversation = durableAgent({
  agent: assistant,
  app: ({ caller, env }: { caller: Caller; env: Env }) => ({ model: chosenModel(env, caller.model) }),
});

async function welcome(request: Request, env: Env): Promise<Response> {
  const secret = readCookie(request, "visitor") ?? crypto.randomUUID();
  const door = await doorFor(request, env);
  const body: Welcome = { prefix: await prefixOf(secret), door, models: door === "open" ? choicesIn(env) : [] };
  return Response.json(body, { headers: { "cache-control": "no-store", ...setCookie(request, "visitor", secret) } });
}

async function authorize(request: Request, { id, env }: { id: string; env: Env }): Promise<false | { caller: Caller }> {
  if ((await doorFor(request, env)) !== "open" || !(await owns(request, id))) return false;
  const choices = choicesIn(env);
  const chosen = choices.find((choice) => choice.id === request.headers.get("x-model")) ?? choices[0];
  return { caller: { model: chosen?.id } };
}

export default {
  fetch(request: Request, env: Env): Promise<Response> {
    const route = `${request.method} ${new URL(request.url).pathname}`;
    if (route === "GET /api/welcome") return welcome(request, env);
    if (route === "POST /api/unlock") return unlock(request, env);
    return routeAgent(request, env.CONVERSATION, { basePath: "/api/chat", authorize, env });
  },
};
