import { AgentError } from "../core/error.ts";
import type { Event } from "../core/types/events.ts";
import { noop, unlessAborted } from "../core/util/abort.ts";
import type { Log } from "../session/log/log.ts";
import { isEmpty } from "../session/log/state.ts";
import { read } from "../session/operations.ts";
import type { Sent } from "../session/run/follow.ts";
import { admit, MAX_QUEUED } from "./admit.ts";
import type { Command, Send } from "./command.ts";
import { type Conversation, look } from "./conversation.ts";
import { asRefusal, json, Refusal } from "./replies.ts";
import { eventStream } from "./sse.ts";
import { pageMessage } from "./view.ts";

export async function perform(conversation: Conversation, command: Command): Promise<Response> {
  const { id, session, host, lanes, options } = conversation;
  switch (command.type) {
    case "send":
      return send(conversation, command);
    case "events":
      await look(conversation);
      return stream(conversation, (signal) => host.follow({ after: command.after, signal }));
    case "messages": {
      const { messages, pending, running } = await look(conversation);
      return json({ messages: messages.flatMap((message) => pageMessage(message) ?? []), pending, running });
    }
    case "stop":
      return json({ stopped: await session.stop() });
    case "steer": {
      const log = lanes.tickets(id).length > 0 ? undefined : await demandLog(conversation);
      return json({ running: await host.steer(command.input, log) });
    }
    case "rewind": {
      const log = lanes.tickets(id).length > 0 ? undefined : await demandLog(conversation);
      const rewind = () => ({ result: host.rewind(command.messageId, log) });
      const { result } = lanes.enter(id, undefined, Math.max(options.maxQueued ?? MAX_QUEUED, 1), rewind);
      conversation.keepAlive(result.catch(noop));
      await result.catch((error) => Promise.reject(asRefusal(error)));
      return json({ ok: true });
    }
    case "delete": {
      for (const ticket of lanes.tickets(id)) ticket.revoked = true;
      const deleted = host.delete();
      conversation.keepAlive(deleted.catch(noop));
      await deleted;
      return json({ ok: true });
    }
  }
}

async function demandLog(conversation: Conversation): Promise<Log> {
  const log = await read(conversation);
  if (!isEmpty(log.state)) return log;
  throw new Refusal(404, "not-found", "There is no such conversation. Send a message to begin it.");
}

function stream(conversation: Conversation, source: (signal: AbortSignal) => AsyncIterable<Sent[]>): Response {
  const { id, store, lanes, options, report } = conversation;
  // The run may be another server's, and silent because that server has died.
  const onHeartbeat = (): void => {
    if (store.lock && lanes.tickets(id).length === 0) look(conversation).catch(report);
  };
  return eventStream(source, { heartbeatMs: options.heartbeatMs, report, onHeartbeat });
}

async function send(conversation: Conversation, command: Send): Promise<Response> {
  let onQueued = noop;
  const queued = new Promise<void>((resolve) => {
    onQueued = resolve;
  });
  const admitted = admit(conversation, command, onQueued);
  conversation.keepAlive(admitted.catch(noop));
  await Promise.race([admitted, queued]);

  const outcome = admitted.catch((error): Event => {
    if (!(error instanceof Refusal)) conversation.report(error);
    const code = error instanceof Refusal || error instanceof AgentError ? error.code : "internal";
    return { type: "end", status: "failed", usage: { input: 0, output: 0 }, pending: [], error: { code, message: "" } };
  });
  return stream(conversation, async function* (signal) {
    const run = await unlessAborted(signal, () => outcome).catch(noop);
    if (typeof run === "string") yield* conversation.host.follow({ run, signal });
    // The headers have gone, so a send that is refused after it has queued can only be told in an event.
    else if (run) yield [{ id: "refused", event: run }];
  });
}
