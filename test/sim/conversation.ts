import { checkMessage, checkOutcome, textIn } from "./checks.ts";
import type { World } from "./world.ts";

/** What the simulation knows of a conversation. For a stored one it reads the log itself, with none of the source. */
export interface Conversation {
  readonly id: string;
  /** Is in all that belongs to this conversation, and must be in nothing else. */
  readonly marker: string;
  readonly stored: boolean;
  readonly log: string[];
  /** Results lie in the order in which they settled. */
  messages: any[];
  /** The ids of all messages ever stored, and the texts of the users' ones. */
  readonly seen: Set<string>;
  /** The entries of steers that have not entered yet, by their messages' ids. */
  readonly steers: Map<string, any>;
  readonly allowed: Set<string>;
  /** By result id: whether its run had been stopped when its start was stored. */
  readonly starts: Map<string, boolean>;
  open?: { readonly id: string; stopped: boolean };
}

export function openConversation(world: World, stored: boolean): Conversation {
  const id = `c${world.conversations.size + 1}`;
  const sets = { seen: new Set<string>(), steers: new Map<string, any>(), allowed: new Set<string>() };
  const conversation = { id, marker: `@${id}@`, stored, log: [], messages: [], starts: new Map(), ...sets };
  world.conversations.set(id, conversation);
  return conversation;
}

export function waitingIn({ messages }: Conversation): any[] {
  return messages.flatMap(({ status, state }) => (status === "pending" ? (state?.pending ?? []) : []));
}

/** Takes in one entry as it lands, and checks it. */
export function land(world: World, conversation: Conversation, text: string) {
  const entry = JSON.parse(text);
  const { open } = conversation;
  world.note?.(conversation.id, `log[${conversation.log.length}] ${describe(entry)}`);
  conversation.log.push(text);
  if (["stop", "steer", "rewind", "compact"].includes(entry.type)) world.count(`log: ${entry.type as "stop"}`);

  if (entry.type === "run") beginRun(world, conversation, entry);
  else if (entry.type === "message") settle(world, conversation, entry.message);
  else if (entry.type === "start") conversation.starts.set(entry.result, open?.stopped ?? true);
  else if (entry.type === "steer") conversation.steers.set(entry.message.id, entry);
  else if (entry.type === "stop" && open && open.id === entry.run) open.stopped = true;
  else if (entry.type === "end") endRun(world, conversation, entry.status);
  else if (entry.type === "rewind") {
    conversation.steers.clear();
    conversation.messages.length = conversation.messages.findIndex(({ id }) => id === entry.to);
    conversation.open = undefined;
  }
}

function beginRun(world: World, conversation: Conversation, { run, recovers, answers = [] }: any) {
  const { open } = conversation;
  if (open) world.count(recovers ? "log: recovery" : "log: takeover");
  conversation.open = { id: run, stopped: Boolean(recovers && open?.stopped) };
  // One request may hold the same answer twice.
  for (const { callId, approved } of new Map<string, any>(answers.map((each: any) => [each.callId, each])).values()) {
    const waiting = waitingIn(conversation).find(({ call }) => call.id === callId);
    if (!waiting) return world.fail("once", `an answer to ${callId} was stored, which does not wait`);
    const call = world.calls.get(waiting.call.input.n)!;
    if (call.approved !== undefined) world.fail("once", `a second answer to ${callId} was stored`);
    call.approved = approved ?? true;
    const always = answers.some((each: any) => each.callId === callId && each.always);
    if (always) conversation.allowed.add([...(waiting.via ?? []), waiting.call.name].join("/"));
  }
}

function settle(world: World, conversation: Conversation, message: any) {
  const { messages, seen, steers } = conversation;
  const at = messages.findIndex(({ id }) => id === message.id);
  if (at >= 0 && messages[at].status !== "pending") world.fail("history", `the settled ${message.id} was replaced`);
  if (message.role === "user" && !steers.delete(message.id)) {
    const text = textIn(message);
    // A steer has no idempotency key, so a page that lost the reply to one may send it again.
    if (seen.has(text) && !text.includes("steer")) world.fail("agreement", `the input "${text}" was stored twice`);
    seen.add(text);
  }
  seen.add(message.id);
  messages[at < 0 ? messages.length : at] = message;
  checkMessage(world, conversation, message, messages);
}

function endRun(world: World, conversation: Conversation, status: string) {
  const { messages } = conversation;
  conversation.open = undefined;
  for (const part of messages.flatMap(({ content }) => content)) {
    if (part.type !== "tool-call") continue;
    const results = messages.filter(({ callId }) => callId === part.id).length;
    if (results !== 1) world.fail("history", `a run ended, and the log has ${results} results for ${part.id}`);
  }
  checkOutcome(world, status, messages);
}

function describe({ v: _v, id: _id, type, message, usage: _usage, ...rest }: any) {
  if (!message) return `${type} ${JSON.stringify(rest)}`;
  const { id, role, status, finish, content } = message;
  const calls = content.flatMap((part: any) => (part.type === "tool-call" ? `${part.name}:${part.id}` : []));
  return [type, id, role, status ?? finish, JSON.stringify(textIn(message).slice(0, 70)), ...calls].join(" ");
}
