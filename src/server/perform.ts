import { AgentError } from "../core/error.ts";
import type { Event } from "../core/types/events.ts";
import type { Message } from "../core/types/messages.ts";
import { deferred, noop, unlessAborted } from "../core/util/abort.ts";
import { follow, type SentEvent } from "../session/follow.ts";
import { snapshotOf } from "../session/host.ts";
import type { Log } from "../session/log/log.ts";
import { isEmpty } from "../session/log/state.ts";
import { deleteSession, rewind, steer } from "../session/operations.ts";
import { stop } from "../session/stop.ts";
import type { Command, Send } from "./command.ts";
import { type Conversation, isBusy, recoverAndRead } from "./conversation.ts";
import { assertRoomInQueue, enqueueRun } from "./enqueue.ts";
import { asRefusal, json, Refusal } from "./replies.ts";
import { eventStream } from "./sse.ts";
import { pageMessage } from "./view.ts";

export async function perform(conversation: Conversation, command: Command): Promise<Response> {
  switch (command.type) {
    case "send":
      return send(conversation, command);
    case "events":
      await recoverAndRead(conversation);
      return stream(conversation, (signal) => follow(conversation, { after: command.after, signal }));
    case "messages": {
      const { messages, steers, ...rest } = snapshotOf(conversation, await recoverAndRead(conversation));
      return json({ messages: forPage(messages), ...rest, steers: steers && forPage(steers) });
    }
    case "stop":
      return json({ stopped: await stop(conversation) });
    case "steer": {
      const log = await existingLog(conversation);
      return json({ running: await steer(conversation, command.input, { log, caller: command.caller ?? null }) });
    }
    case "rewind": {
      const log = await existingLog(conversation);
      assertRoomInQueue(conversation, 1);
      const rewound = rewind(conversation, command.messageId, { log, heartbeat: true });
      conversation.keepAlive(rewound.catch(noop));
      await rewound.catch((error) => Promise.reject(asRefusal(error)));
      return json({ ok: true });
    }
    case "delete": {
      const deleted = deleteSession(conversation, { heartbeat: true });
      conversation.keepAlive(deleted.catch(noop));
      await deleted;
      return json({ ok: true });
    }
  }
}

function forPage(messages: readonly Message[]): Message[] {
  return messages.flatMap((message) => pageMessage(message) ?? []);
}

/** Refuses an unknown id. A conversation whose first run is on its way has no log yet, and is let through unread. */
async function existingLog(conversation: Conversation): Promise<Log | undefined> {
  if (isBusy(conversation)) return undefined;
  const log = await conversation.coordinator.readLog(conversation.id);
  if (!isEmpty(log.state)) return log;
  throw new Refusal(404, "not-found", "There is no such conversation. Send a message to begin it.");
}

function stream(conversation: Conversation, source: (signal: AbortSignal) => AsyncIterable<SentEvent[]>): Response {
  const { coordinator, server, report } = conversation;
  // The run may be another server's, and silent because that server has died.
  const onHeartbeat = (): void => {
    if (coordinator.store.lock && !isBusy(conversation)) recoverAndRead(conversation).catch(report);
  };
  return eventStream(source, { heartbeatMs: server.heartbeatMs, report, onHeartbeat });
}

async function send(conversation: Conversation, command: Send): Promise<Response> {
  const queued = deferred();
  const accepted = enqueueRun(conversation, command, queued.resolve);
  conversation.keepAlive(accepted.catch(noop));
  await Promise.race([accepted, queued.promise]);

  const outcome = accepted.catch((error): Event => {
    if (!(error instanceof Refusal)) conversation.report(error);
    const code = error instanceof Refusal || error instanceof AgentError ? error.code : "internal";
    return { type: "end", status: "failed", usage: { input: 0, output: 0 }, pending: [], error: { code, message: "" } };
  });
  return stream(conversation, async function* (signal) {
    const run = await unlessAborted(signal, () => outcome).catch(noop);
    if (typeof run === "string") yield* follow(conversation, { run, signal });
    // The headers have gone, so a send that is refused after it has queued can only be told in an event.
    else if (run) yield [{ id: "refused", event: run }];
  });
}
