import { checkMessage } from "./checks.ts";
import type { Conversation } from "./conversation.ts";
import type { World } from "./world.ts";

/** A background call, as the log tells it. */
export interface LoggedCall {
  readonly callId: string;
  /** The caller whose work made it. */
  readonly owner: string | undefined;
  /** What it waits for, and has no answer to. */
  pending: any[];
  running: boolean;
  cancelled: boolean;
  /** The status of its outcome, once it has ended. */
  status?: string;
}

/** Takes in an entry of a call's own. Its answers, starts and children are checked like the conversation's. */
export function takeCallEntry(world: World, conversation: Conversation, call: LoggedCall, entry: any) {
  if (entry.type === "run") beginCall(world, conversation, call, entry);
  else if (entry.type === "end") call.running = false;
  else if (entry.type === "message") takeResult(world, conversation, call, entry.message);
  else if (entry.type === "cancel") {
    call.cancelled = true;
    world.count("background: cancelled");
  }
}

function beginCall(world: World, conversation: Conversation, call: LoggedCall, { run: id }: any) {
  if (call.status) world.fail("once", `the background call ${call.callId} began again after its outcome`);
  if (call.running) world.count("background: recovered");
  call.running = true;
  conversation.runs.set(id, { id, origin: id, stopped: false, detached: true });
  const running = [...conversation.background.values()].filter((each) => each.running && !each.status).length;
  if (running > world.backgroundLimit) world.fail("background", `${running} calls run at once`);
}

function takeResult(world: World, conversation: Conversation, call: LoggedCall, message: any) {
  if (call.status) world.fail("background", `${call.callId} has a second outcome`);
  call.pending = message.status === "pending" ? message.state.pending : [];
  if (message.status !== "pending") call.status = message.status;
  checkMessage(world, conversation, message, conversation.messages);
}

/** `owner` is the caller of the run that it enters, unless it begins that run. Gives the caller whose work follows. */
export function takeNotice(world: World, conversation: Conversation, { notice }: any, run?: { owner?: string }) {
  const { callId, status } = notice;
  const call = [...conversation.background.values()].find((each) => each.callId === callId);
  world.count(run ? "background: outcome joined a run" : "background: outcome began a run");
  const outcome = call ? call.status : conversation.copiedOutcomes.get(callId);
  if (outcome !== status) world.fail("honesty", `a notice says that ${callId} is ${status}, not ${outcome}`);
  if (hasEntered(conversation, callId)) world.fail("background", `the outcome of ${callId} entered twice`);
  if (run && call && run.owner !== call.owner)
    world.fail("answers", `the outcome of ${callId} joined a run of ${run.owner}`);
  return call?.owner;
}

function hasEntered({ messages }: Conversation, callId: string) {
  return messages.some(({ notice }) => notice?.callId === callId);
}

/** The calls whose outcomes are not in the conversation. */
export function unreported(conversation: Conversation) {
  return [...conversation.background.values()].filter(({ callId }) => !hasEntered(conversation, callId));
}
