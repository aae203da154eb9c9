import { AgentError, failureOf } from "../core/error.ts";
import type { Event } from "../core/types/events.ts";
import { deferred, noop, unlessAborted } from "../core/util/abort.ts";
import { cancelCall } from "../session/background/control.ts";
import { follow, type SentEvent } from "../session/follow.ts";
import { type BackgroundRecord, phaseOf } from "../session/log/background.ts";
import type { Log } from "../session/log/log.ts";
import { isEmpty } from "../session/log/state.ts";
import { deleteSession, rewind, steer } from "../session/operations.ts";
import { withCheck } from "../session/scheduler/scheduler.ts";
import { stop } from "../session/stop.ts";
import type { Command, Send } from "./command.ts";
import { type Conversation, finish, isBusy, recoverAndRead } from "./conversation.ts";
import { assertRoomInQueue, enqueueRun, refusalFor } from "./enqueue.ts";
import { assertCanTake, fileReply } from "./files.ts";
import { deletedRefusal, errorReply, isPublic, json, Refusal } from "./replies.ts";
import { messagesBody, statusBody } from "./snapshot.ts";
import { eventStream } from "./sse.ts";

type CommandOf<Type> = Extract<Command, { type: Type }>;

/** Carries out a page's command. It never rejects. */
export function perform(conversation: Conversation, command: Command): Promise<Response> {
  return replyTo(conversation, command).catch((error) => errorReply(error, conversation.report));
}

async function replyTo(conversation: Conversation, command: Command): Promise<Response> {
  switch (command.type) {
    case "send":
      return send(conversation, command);
    case "events":
      await recoverAndRead(conversation);
      return stream(conversation, (signal) => follow(conversation, { after: command.after, signal }));
    case "messages":
      return json(messagesBody(conversation, await recoverAndRead(conversation), command));
    case "status":
      return json(statusBody(conversation, await recoverAndRead(conversation), command));
    case "file":
      return fileReply(conversation, command.reference);
    case "stop":
      return json({ stopped: await finish(conversation, stop(conversation)) });
    case "cancel":
      return json({ cancelled: await cancel(conversation, command) });
    case "steer":
      return json({ running: await steerRun(conversation, command) });
    case "rewind":
      await rewindTo(conversation, command);
      return json({ ok: true });
    case "delete":
      await finish(conversation, deleteSession(conversation, { heartbeat: true }));
      return json({ ok: true });
  }
}

/** Refuses an unknown id. A conversation whose first run is on its way has no log yet, and is let through unread. */
async function existingLog(conversation: Conversation, expectLog: string | undefined): Promise<Log | undefined> {
  if (isBusy(conversation) && expectLog === undefined) return undefined;
  const log = await conversation.coordinator.readLog(conversation.id);
  if (expectLog !== undefined && log.id0 !== expectLog) throw deletedRefusal();
  if (!isEmpty(log.state)) return log;
  throw new Refusal(404, "not-found", "There is no such conversation. Send a message to begin it.");
}

async function steerRun(conversation: Conversation, command: CommandOf<"steer">): Promise<boolean> {
  const { input, caller = null, log: expectLog } = command;
  const log = await existingLog(conversation, expectLog);
  await assertCanTake(conversation, input);
  return finish(conversation, steer(conversation, input, { log, caller, expectLog })).catch(async (error) => {
    throw await refusalFor(conversation, error, expectLog);
  });
}

async function rewindTo(conversation: Conversation, { messageId, log: expectLog }: CommandOf<"rewind">): Promise<void> {
  const log = await existingLog(conversation, expectLog);
  assertRoomInQueue(conversation, 1);
  const rewound = withCheck(conversation.wake, () =>
    rewind(conversation, messageId, { log, expectLog, heartbeat: true }),
  );
  await finish(conversation, rewound).catch(async (error) => {
    throw await refusalFor(conversation, error, expectLog);
  });
  // An outcome that the rewind removed enters again.
  await recoverAndRead(conversation).catch(conversation.report);
}

function cancel(conversation: Conversation, { callId, mayAnswer }: CommandOf<"cancel">): Promise<boolean> {
  const assertAllowed = (call: BackgroundRecord): void => {
    if (mayAnswer || phaseOf(call) !== "waiting") return;
    throw new Refusal(403, "forbidden", "You may not cancel a call that is waiting for approval.");
  };
  return finish(conversation, cancelCall(conversation, callId, assertAllowed));
}

function stream(conversation: Conversation, source: (signal: AbortSignal) => AsyncIterable<SentEvent[]>): Response {
  const { server, report } = conversation;
  // The run may be another server's, and silent because that server has died.
  const onHeartbeat = (): void => {
    if (!isBusy(conversation)) recoverAndRead(conversation).catch(report);
  };
  return eventStream(source, { heartbeatMs: server.heartbeatMs, report, onHeartbeat });
}

async function send(conversation: Conversation, command: Send): Promise<Response> {
  const queued = deferred();
  const accepted = finish(conversation, enqueueRun(conversation, command, queued.resolve));
  const early = await Promise.race([accepted, queued.promise]);

  // The headers have gone by then, so a send that is refused after it has queued can only be told in an event.
  const outcome = accepted.catch((error) => refusalEvent(conversation, error));
  const response = stream(conversation, async function* (signal) {
    const settled = await unlessAborted(signal, () => outcome).catch(noop);
    if (!settled) return;
    if ("run" in settled) yield* follow(conversation, { run: settled.run, signal });
    else yield [{ id: "refused", event: settled }];
  });
  if (early?.log) response.headers.set("isolane-log", early.log);
  return response;
}

function refusalEvent({ report }: Conversation, thrown: unknown): Event {
  if (!isPublic(thrown)) report(thrown);
  const error = thrown instanceof AgentError ? failureOf(thrown) : { code: "internal", message: "" };
  return { type: "end", status: "failed", usage: { input: 0, output: 0 }, pending: [], error };
}
