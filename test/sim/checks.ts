import type { Conversation } from "./conversation.ts";
import type { World } from "./world.ts";

export function textIn({ content }: any): string {
  return content.map((part: any) => (part.type === "text" ? part.text : "")).join("");
}

const callsIn = ({ content }: any): any[] => content.filter(({ type }: any) => type === "tool-call");

export function checkMarkers(world: World, { marker }: Conversation, text: string, where: string) {
  const foreign = text.match(/@\w+@/g)?.find((found) => found !== marker);
  if (foreign) world.fail("isolation", `${where} of ${marker} holds ${foreign}`);
}

/** Why a provider could refuse this history, if it could. Written apart from `repair`, which it judges. */
export function flawIn(messages: readonly any[]): string | undefined {
  const ids = new Set<string>();
  const callIds = new Set<string>();
  let owed: string[] = [];
  let waits = false;
  for (const message of messages) {
    if (ids.size === ids.add(message.id).size) return `two messages have the id ${message.id}`;
    if (!message.content.every(({ text = "" }) => text.isWellFormed())) return `${message.id} has a lone surrogate`;
    if (message.role === "tool") {
      if (owed.shift() !== message.callId) return `the result of ${message.callId} is out of place`;
      waits ||= message.status === "pending";
      continue;
    }
    if (owed.length > 0) break;
    if (waits) return `a call still waits before ${message.id}`;
    owed = callsIn(message).map(({ id }) => id);
    for (const id of owed) if (!id || callIds.size === callIds.add(id).size) return `the call id "${id}" is not unique`;
  }
  return owed.length > 0 ? `the call ${owed[0]} has no result` : undefined;
}

export function checkHistory(world: World, conversation: Conversation, messages: readonly any[], where: string) {
  const flaw = flawIn(messages);
  if (flaw) world.fail("history", `in ${where}, ${flaw}`);
  checkMarkers(world, conversation, JSON.stringify(messages), where);
}

/** Holds a settled message against what the provider really sent, or what the tool really did. */
export function checkMessage(world: World, conversation: Conversation, message: any, messages: readonly any[]) {
  checkMarkers(world, conversation, JSON.stringify(message), "a message");
  if (message.role === "assistant") checkReply(world, message);
  if (message.role !== "tool") return;
  const { status, callId } = message;
  world.count(`result: ${status as "ok"}`);
  if (status === "pending" && message.name === "helper") world.count("compose: sub-agent paused");
  const part = messages.flatMap(callsIn).find(({ id }) => id === callId);
  if (!part) return world.fail("history", `the result ${message.id} has no call`);
  const call = world.calls.get(part.input?.n);
  if (status === "denied" && textIn(message).includes("has changed")) {
    world.count("deploy: answer not used");
    if (world.deploys === 0) world.fail("answers", `the answer to ${callId} was not used, and no tool has changed`);
  }
  if (!call || message.background) return;
  if ((status === "interrupted" || status === "denied") && call.runs.length > 0) {
    world.fail("honesty", `${callId} ran, yet is ${status}`);
  }
  if (status === "interrupted" && call.delegated) world.fail("honesty", `${callId} began a child, yet is interrupted`);
  if (status === "ok" && !(call.name === "ask" ? call.approved : call.returned || call.delegated)) {
    world.fail("honesty", `${callId} never returned, yet is ok`);
  }
}

function checkReply(world: World, message: any) {
  if (message.finish === "aborted" || message.finish === "error") return;
  const text = textIn(message);
  const reply = world.replies.get(Number(/^reply (\d+)/.exec(text)?.[1]));
  const finish = message.finish === "tool-calls" ? "stop" : message.finish;
  if (!reply || reply.cut || reply.finish !== finish || reply.text !== text) {
    const truth = reply ? `"${reply.text}", ${reply.cut ? "cut" : reply.finish}` : "no such reply";
    world.fail("honesty", `"${text}" has the finish ${message.finish}, and the provider sent ${truth}`);
  } else if (finish === "stop" && callsIn(message).length !== reply.calls.length) {
    world.fail("honesty", `"${text}" lost or gained a call`);
  }
}

export function checkOutcome(world: World, status: string, messages: readonly any[]) {
  const last = messages.at(-1);
  if (status === "completed" && last?.finish !== "stop") {
    world.fail("honesty", `a run completed on a ${last?.role} message that is ${last?.finish ?? last?.status}`);
  }
  if (status === "paused" && !messages.some((message) => message.status === "pending")) {
    world.fail("honesty", "a run paused, and nothing waits");
  }
}

/** Called after every step. */
export function checkIdle(world: World) {
  // Nothing outside shows a background call at work. A timer that such a world leaks keeps it from ending.
  if (world.hasBackground) return;
  for (const { name, busy, timers, watchers, providers } of world.processes) {
    if (busy > 0) continue;
    if (timers.size > 0) world.fail("stop", `${name} has nothing to do, and ${timers.size} timers`);
    if (watchers > 0) world.fail("stop", `${name} has nothing to do, and still watches the store`);
    if (providers.some(({ open }) => open > 0)) world.fail("stop", `${name} has nothing to do, and an open body`);
  }
}
