import { AgentError } from "isolane";
import { conversation } from "isolane/cloudflare";
import * as z from "zod";
import { readBody } from "./body.ts";
import { assertOpen, staffDoorFor } from "./door.ts";
import type { Env } from "./env.ts";
import { refusal } from "./errors.ts";
import { listWaiting } from "./list.ts";

const decision = z.object({
  id: z.string().min(1).max(200),
  callId: z.string(),
  approved: z.boolean(),
  reason: z.string().max(500).optional(),
});

export type Decision = z.infer<typeof decision>;

export async function waitingApprovals(request: Request, env: Env): Promise<Response> {
  assertOpen(await staffDoorFor(request, env), "staff");
  return Response.json(await listWaiting(env), { headers: { "cache-control": "no-store" } });
}

/** The call runs as the visitor who asked for it. The log records that staff answered. */
export async function answerAsStaff(request: Request, env: Env): Promise<Response> {
  assertOpen(await staffDoorFor(request, env), "staff");
  const { id, ...answer } = await readBody(request, decision);
  try {
    await conversation(env.CONVERSATION, id).answer(answer, { caller: "staff", wait: false });
  } catch (error) {
    const isGone = error instanceof AgentError && ["conflict", "config", "not-found"].includes(error.code);
    throw isGone
      ? refusal(409, "conflict", "This no longer waits: it was answered or withdrawn, or has expired.")
      : error;
  }
  return Response.json({ ok: true });
}
