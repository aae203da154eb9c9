import { conversation } from "isolane/cloudflare";
import type { Authorize } from "isolane/server";
import type { SessionAnswer } from "isolane/session";
import { STAFF_APPROVES } from "../agent/policy.ts";
import { assertOpen, doorFor } from "./door.ts";
import type { Env } from "./env.ts";
import { refusal } from "./errors.ts";
import { choicesIn } from "./models.ts";
import { assertTokensLeft } from "./quota.ts";
import { ownerOf, visitorOf } from "./visitor.ts";

/** Stored with each run, so that one which is resumed or recovered keeps its model. */
export type Caller = { model: string | undefined };

/** The visitor behind a request that the door lets in. */
export async function admit(request: Request, env: Env): Promise<string> {
  assertOpen(await doorFor(request, env), "visitor");
  const visitor = await visitorOf(request);
  if (!visitor) throw refusal(403, "forbidden", "This playground needs its cookie. Allow cookies, and reload.");
  return visitor;
}

/** A call that does not wait yet is refused too: it might be one for staff by the time that the answer is taken. */
export async function authorizeAnswers(
  _: Request,
  { id, answers, env }: { id: string; answers: readonly SessionAnswer[]; env: Env },
): Promise<true> {
  const pending = await conversation(env.CONVERSATION, id).pending();
  for (const { callId } of answers) {
    const name = pending.find(({ call }) => call.id === callId)?.call.name;
    if (!name) throw refusal(409, "conflict", "This is not waiting for an answer.");
    if (STAFF_APPROVES.includes(name)) throw refusal(403, "forbidden", "Only staff can answer this.");
  }
  return true;
}

export const authorize: Authorize<Env, Caller> = async (request, { id, action, env }) => {
  const visitor = await admit(request, env);
  if (ownerOf(id) !== visitor) return false;
  if (action === "send" || action === "steer") await assertTokensLeft(env, visitor);
  const choices = choicesIn(env);
  const chosen = choices.find((choice) => choice.id === request.headers.get("x-model")) ?? choices[0];
  return { caller: { model: chosen?.id } };
};
