import { type LoggedCall, takeCallEntry, takeNotice } from "./background.ts";
import { checkMessage, checkOutcome, flawIn, textIn } from "./checks.ts";
import { type Conversation, waitingIn } from "./conversation.ts";
import { authorOf } from "./users/run.ts";
import { EPOCH, type World } from "./world.ts";

/** Takes in the entries of one append as they land, and checks them. */
export function land(world: World, conversation: Conversation, texts: readonly string[]) {
  const entries = texts.map((text) => JSON.parse(text));
  const isFork = conversation.log.length === 0 && entries[0].type === "message";
  entries.forEach((entry, at) => {
    world.note?.(conversation.id, `log[${conversation.log.length}] ${describe(entry)}`);
    conversation.entries.set(entry.id, { position: conversation.log.length, text: texts[at]! });
    conversation.log.push(texts[at]!);
    if (!isFork) take(world, conversation, entry);
  });
  if (isFork)
    takeCopy(
      world,
      conversation,
      entries.flatMap(({ message }) => message ?? []),
    );
}

function take(world: World, conversation: Conversation, entry: any) {
  const { open, messages } = conversation;
  if (["stop", "steer", "rewind", "compact"].includes(entry.type)) world.count(`log: ${entry.type as "stop"}`);

  if (entry.type === "run" && !entry.repeated) beginRun(world, conversation, entry);
  else if (entry.type === "message") takeMessage(world, conversation, entry);
  else if (entry.type === "background") takeBackgroundEntry(world, conversation, entry);
  else if (entry.type === "start") takeStart(world, conversation, entry);
  else if (entry.type === "child") takeChildEntry(world, conversation, entry);
  else if (entry.type === "steer") takeSteer(world, conversation, entry);
  else if (entry.type === "stop" && open && open.id === entry.run) open.stopped = true;
  else if (entry.type === "end") endRun(world, conversation, entry.status);
  else if (entry.type === "rewind") {
    conversation.steers.clear();
    messages.length = messages.findIndex(({ id }) => id === entry.to);
    for (const call of conversation.background.keys()) {
      if (!messages.some(({ id }) => id === call)) conversation.background.delete(call);
    }
    if (!entry.byRun) conversation.open = undefined;
  }
}

function takeCopy(world: World, conversation: Conversation, messages: any[]) {
  world.count("log: fork");
  conversation.messages = messages;
  for (const { id } of messages) conversation.seen.add(id);
  for (const { notice } of messages) if (notice) conversation.copiedOutcomes.set(notice.callId, notice.status);
  const flaw = flawIn(messages);
  if (flaw) world.fail("history", `in the fork ${conversation.id}, ${flaw}`);
  if (waitingIn(conversation).length > 0) world.fail("once", `a call waits in the fork ${conversation.id} too`);
}

function beginRun(
  world: World,
  conversation: Conversation,
  { run: id, recovers, carriesOn, woken, answers = [] }: any,
) {
  const { open } = conversation;
  if (open) world.count(recovers ? "log: recovery" : "log: takeover");
  if (carriesOn) world.count(answers.length > 0 ? "log: carried on with its answers" : "log: carried on");
  const cutOff = recovers ? open : undefined;
  const awaitsNotice = woken && answers.length === 0;
  conversation.open = {
    id,
    origin: cutOff?.origin ?? id,
    stopped: cutOff?.stopped ?? false,
    detached: woken,
    awaitsNotice,
  };
  conversation.runs.set(id, conversation.open);
  takeAnswers(world, conversation, answers, carriesOn);
}

/** A run that carries on repeats the answers of the one that it goes on from. */
function takeAnswers(world: World, conversation: Conversation, answers: any[], carriesOn = false) {
  // One request may hold the same answer twice.
  for (const { callId, approved = true } of new Map<string, any>(
    answers.map((each: any) => [each.callId, each]),
  ).values()) {
    const waiting = waitingIn(conversation).find(({ call }) => call.id === callId);
    if (!waiting) return world.fail("once", `an answer to ${callId} was stored, which does not wait`);
    const call = world.calls.get(waiting.call.input.n)!;
    const isExpired = !approved && waiting.expiresAt <= EPOCH + world.clock.now;
    // An approved call that never started is denied if it is carried on past its deadline.
    const isRepeat = carriesOn && (call.approved === approved || (isExpired && call.runs.length === 0));
    if (carriesOn ? !isRepeat : call.approved !== undefined)
      world.fail("once", `a second answer to ${callId} was stored`);
    if (isExpired && !call.answers.has(false)) world.count("tool: approval expired");
    // The tool `ask` may be answered by a page itself.
    if (call.name !== "ask" && !isExpired && !call.answers.has(approved)) {
      world.fail("answers", `nobody gave ${callId} the answer that was stored`);
    }
    if (approved && call.approvedAt! > waiting.expiresAt) world.fail("answers", `${callId} was approved too late`);
    call.approved = approved;
    if (answers.some((each: any) => each.callId === callId && each.always)) {
      conversation.allowed = new Set([...conversation.allowed, ...call.askedBy.map(({ path }) => path)]);
    }
  }
}

/** The caller who began the work that the conversation has come to. */
function ownerOf(world: World, { messages }: Conversation) {
  return world.owners.get(messages.findLast(({ role }) => role === "user")?.id);
}

/** `call` is the background call that it is part of, if any. */
function takeStart(world: World, conversation: Conversation, { result, resumable = false }: any, call?: LoggedCall) {
  const { open, allowed, starts } = conversation;
  const stopped = call ? call.cancelled : (open?.stopped ?? true);
  starts.set(result, { stopped, resumable, allowed, owner: call ? call.owner : ownerOf(world, conversation) });
}

function takeBackgroundEntry(world: World, conversation: Conversation, { call: id, entry }: any) {
  const call = conversation.background.get(id);
  if (!call) return world.fail("background", `${id} is not a background call of the conversation`);
  if (entry.type === "start") takeStart(world, conversation, entry, call);
  else if (entry.type === "child") takeChildEntry(world, conversation, entry, call);
  else if (entry.type !== "answer") takeCallEntry(world, conversation, call, entry);
  else {
    takeAnswers(world, conversation, entry.answers);
    call.pending = call.pending.filter((each) => !entry.answers.some(({ callId }: any) => callId === each.call.id));
  }
}

function takeSteer(world: World, conversation: Conversation, { message, run }: any) {
  conversation.steers.set(message.id, { author: authorOf(textIn(message)), run });
  if (conversation.runs.get(run)?.ended) world.fail("answers", `a steer is meant for ${run}, which has ended`);
}

function takeMessage(world: World, conversation: Conversation, { message, background }: any) {
  const { open, starts } = conversation;
  const owner = ownerOf(world, conversation);
  if (background) {
    const call = { callId: message.callId, owner, pending: background.pending, running: false, cancelled: false };
    conversation.background.set(message.id, call);
  }
  if (message.notice) {
    const caller = takeNotice(world, conversation, message, open?.awaitsNotice ? undefined : { owner });
    // A copied notice that enters again is still its first caller's.
    if (!conversation.copiedOutcomes.has(message.notice.callId)) world.owners.set(message.id, caller);
    if (open) open.awaitsNotice = false;
  } else if (message.role === "user") takeInput(world, conversation, message);
  if (open && message.status === "abandoned" && starts.get(message.id)?.resumable) open.abandoned = message.callId;
  conversation.seen.add(message.id);
  settle(world, conversation, conversation.messages, message);
}

function takeInput(world: World, conversation: Conversation, message: any) {
  const { inputs, steers, runs, open } = conversation;
  const text = textIn(message);
  const steer = steers.get(message.id);
  const owner = steer ? ownerOf(world, conversation) : authorOf(text);
  world.owners.set(message.id, owner);
  if (!steers.delete(message.id)) {
    // A steer has no idempotency key, so a page that lost the reply to one may send it again.
    if (inputs.has(text) && !text.includes("steer")) world.fail("agreement", `the input "${text}" was stored twice`);
    inputs.add(text);
  } else if (steer.author !== undefined && steer.author !== owner) {
    const wasLive = runs.get(steer.run)?.origin === open?.origin;
    if (world.hasCallerKey || !wasLive) world.fail("answers", `"${text}" joined a run of ${owner}`);
  }
}

function takeChildEntry(world: World, conversation: Conversation, { child, entry }: any, call?: LoggedCall) {
  const { children, open } = conversation;
  if (entry.type === "start") return takeStart(world, conversation, entry, call);
  const messages = children.get(child) ?? [];
  children.set(child, messages);
  const isInput = entry.message.role === "user";
  if (isInput && messages.length > 0) world.fail("once", `the child ${child} began again`);
  if (isInput) world.childRuns.set(child, open);
  else if (!call && open?.origin === world.childRuns.get(child)?.origin && open !== world.childRuns.get(child)) {
    world.count("compose: child carried on after a crash");
  }
  settle(world, conversation, messages, entry.message);
}

function settle(world: World, conversation: Conversation, messages: any[], message: any) {
  const at = messages.findIndex(({ id }) => id === message.id);
  const earlier = messages[at]?.status;
  const isReopened = message.status === "pending" && (earlier === "interrupted" || earlier === "abandoned");
  if (at >= 0 && earlier !== "pending" && !isReopened) world.fail("history", `the settled ${message.id} was replaced`);
  messages[at < 0 ? messages.length : at] = message;
  checkMessage(world, conversation, message, messages);
}

function endRun(world: World, conversation: Conversation, status: string) {
  const { messages, open } = conversation;
  if (open) open.ended = true;
  conversation.open = undefined;
  conversation.status = status;
  for (const part of messages.flatMap(({ content }) => content)) {
    if (part.type !== "tool-call") continue;
    const results = messages.filter(({ callId }) => callId === part.id).length;
    if (results !== 1) world.fail("history", `a run ended, and the log has ${results} results for ${part.id}`);
  }
  // After a deploy, the tool that takes a sub-agent's name cannot go on from it.
  if (open?.abandoned && (status === "completed" || status === "paused") && world.deploys === 0) {
    world.fail("progress", `the sub-agent ${open.abandoned} was given up by a run that nothing stopped`);
  }
  checkOutcome(world, status, messages);
}

function describe({ v: _v, id: _id, at: _at, after: _after, usage: _usage, type, message, ...rest }: any): string {
  if (type === "background") return `in the background, ${rest.call}: ${describe(rest.entry)}`;
  if (type === "child") return `in ${rest.child}: ${describe(rest.entry)}`;
  if (!message) return `${type} ${JSON.stringify(rest)}`;
  const { id, role, status, finish, content } = message;
  const calls = content.flatMap((part: any) => (part.type === "tool-call" ? `${part.name}:${part.id}` : []));
  return [type, id, role, status ?? finish, JSON.stringify(textIn(message).slice(0, 70)), ...calls].join(" ");
}
