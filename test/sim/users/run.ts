import { getEventListeners } from "node:events";
import { hook } from "../agent.ts";
import { checkHistory, checkMarkers, checkOutcome } from "../checks.ts";
import type { Conversation } from "../conversation.ts";
import type { Process } from "../process.ts";
import { EPOCH, GRACE_MS, type Ticket, type World } from "../world.ts";

/** With no `caller`, it comes from the host's own code. */
export function newInput(world: World, { marker }: Conversation, kind = "input", caller?: string) {
  return `${kind} ${world.serial()} ${caller ? `by ${caller} ` : ""}${marker}`;
}

export const authorOf = (input: string) => / by (\w+)/.exec(input)?.[1];

export function answerTo({ random, calls, clock }: World, { marker, stored }: Conversation, { type, call }: any) {
  const approved = random.chance(0.75);
  const known = calls.get(call.input.n)!;
  known.answers.add(approved);
  if (approved) known.approvedAt ??= EPOCH + clock.now;
  if (approved && type === "result") return { callId: call.id, result: `answer of ${marker}` };
  return { callId: call.id, approved, ...(approved && stored && random.chance(0.3) && { always: true }) };
}

/** A recovery also reports what the run that it took over had used. */
function checkUsage(world: World, { id, conversation, runId, metered }: Ticket, { input, output }: any) {
  const logged = conversation.runs.get(runId!);
  const isRecovery = logged && logged.origin !== logged.id;
  if (isRecovery || !runId ? input + output >= metered : input + output === metered) return;
  world.fail("usage", `run ${id} reports ${input + output} tokens, and onUsage was told of ${metered}`);
}

/**
 * One run of an agent or a session, perhaps stopped on the way, and checked from the outside. `begin` gives a promise
 * or a stream. Resolves to the result, that of a failed run too.
 */
export async function watchedRun(
  world: World,
  process: Process,
  conversation: Conversation,
  begin: (options: object) => any,
  abortAfterMs?: number,
) {
  const { clock, random } = world;
  const ticket = world.ticket(conversation);
  const subject = `run ${ticket.id} of ${conversation.marker}`;
  // A session gives its store a second grace to take the last entries.
  const grace = conversation.stored ? 2 * GRACE_MS : GRACE_MS;
  const controller = new AbortController();
  const events: any[] = [];
  let stoppedAt = Infinity;
  let settled = false;

  function stop() {
    if (settled || ticket.stopped || !process.alive) return;
    world.note?.(process.name, `${subject} is aborted`);
    ticket.stopped = true;
    stoppedAt = clock.now;
    clock.after(grace + 1, () => settled || !process.alive || world.fail("stop", `${subject} outlasted its grace`));
    controller.abort();
  }

  ticket.willStop = world.fault(process.name, "user: abort");
  const stopOn = ticket.willStop && random.pick(["step", "tool-input", "tool-start", "message", "none", "none"]);
  if (ticket.willStop && random.chance(0.05)) stop();
  if (ticket.willStop) clock.after(random.int(0, stopOn === "none" ? 200 : 400), stop);
  if (abortAfterMs !== undefined) clock.after(abortAfterMs, stop);

  function onEvent(event: any) {
    if (settled) world.fail("stop", `${subject} gave a ${event.type} event after it had settled`);
    if (event.type === "text") checkMarkers(world, conversation, event.text, "an event");
    if (event.type === "retry") world.count("run: retried");
    if (event.type === stopOn && random.chance(0.5)) stop();
    events.push(event);
    return event.type === "message" ? hook(world, process, ticket) : undefined;
  }

  const budget = world.fault(process.name, "user: time budget") ? { ms: random.int(1, 200) } : undefined;
  const begun = begin({ app: ticket, signal: controller.signal, onEvent, budget });
  let result: any;
  let failure: any;
  try {
    if (begun.result) for await (const _ of begun);
    result = await (begun.result ?? begun);
  } catch (error: any) {
    if (!(error instanceof process.lib.AgentError)) throw error;
    failure = error;
    result = error.result;
  }
  settled = true;
  if (!process.alive) return undefined;

  const status = failure ? "failed" : result?.status;
  world.note?.(process.name, `${subject} ends: ${status} ${failure?.message ?? ""}`);
  if (status) world.count(failure?.code === "conflict" ? "run: conflict" : `run: ${status as "failed"}`);
  if (clock.now - stoppedAt >= GRACE_MS) world.count("run: used up its grace");
  if (getEventListeners(controller.signal, "abort").length > 0) world.fail("stop", `${subject} left a listener`);
  if (ticket.hung.some(({ aborted }) => !aborted)) world.fail("stop", `${subject} left a request hanging`);
  const end = events.find(({ type }) => type === "end");
  if (end && end.status !== status) world.fail("honesty", `${subject} is ${status}, and its end event ${end.status}`);
  if (status && !ticket.stopped && !budget && !failure && !conversation.stored && end !== events.at(-1)) {
    world.fail("honesty", `the events of ${subject} do not close with "end"`);
  }
  if (result) {
    checkHistory(world, conversation, result.messages, `the result of run ${ticket.id}`);
    // Answers that are all to background calls begin no run.
    if (!world.hasBackground || conversation.runs.has(ticket.runId!) || !conversation.stored)
      checkOutcome(world, status, result.messages);
    checkUsage(world, ticket, result.usage);
  }
  return result;
}
