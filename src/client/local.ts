import type { Message } from "../core/types/messages.ts";
import type { SessionHost } from "../session/host.ts";
import type { StoredSession } from "../session/session.ts";
import { agentError } from "./errors.ts";
import { isNotice } from "./input.ts";
import type { EventStream, Transport } from "./transport.ts";
import type { LocalOptions } from "./types.ts";

const features = ["window", "log", "replaces", "carry-on", "files", "background"];

/** It comes with the session, so that the client imports none of the session's code. */
export function hostOf(session: unknown): SessionHost {
  return (session as { "~host": SessionHost })["~host"];
}

/** A notice has `private` parts, which tell the model how to read it. A server drops them too. */
function withoutFraming(message: Message): Message {
  if (!isNotice(message)) return message;
  return { ...message, content: message.content.filter((part) => !(part as { private?: boolean }).private) };
}

export function localTransport(options: () => LocalOptions<unknown>): Transport {
  const session = (): StoredSession => options().session as StoredSession;
  const host = (): SessionHost => hostOf(session());
  const app = (): unknown => options().app;
  const currentLog = async (): Promise<string | null> => (await host().snapshot({ limit: 1 })).log;
  const follow =
    (after?: string, run?: string): EventStream =>
    async (take, signal) => {
      for await (const batch of host().follow({ after, run, signal })) {
        for (const { id, event } of batch) {
          take({ id, event: event.type === "message" ? { ...event, message: withoutFraming(event.message) } : event });
        }
      }
    };
  return {
    async read(window) {
      const snapshot = await host().snapshot(window);
      return { ...snapshot, messages: snapshot.messages.map(withoutFraming), features };
    },
    follow,
    async startRun({ input, answers, carryOn, replaces, log }, key) {
      const given = { key, app, replaces, expectLog: log, goOn: carryOn && ("carry-on" as const) };
      const run = await host()
        .send(input ?? (answers && { answers }), given)
        .accepted.catch(async (error) => {
          // A session calls this a conflict too, and a server tells the two apart.
          const isGone = log && error.code === "conflict" && (await currentLog()) !== log;
          throw isGone ? agentError("deleted", "This conversation has been deleted.") : error;
        });
      // An answer to a background call begins no run.
      if (!run && answers) return { events: async () => {} };
      if (!run) throw agentError("conflict", "The run was stopped before it began.");
      return { events: follow("", run), log: log ?? (await currentLog()) };
    },
    stop: () => session().stop(),
    steer: (input) => session().steer(input),
    rewind: (messageId) => session().rewind(messageId),
    cancel: (callId) => session().cancel(callId),
    delete: () => session().delete(),
    readFile: (file) => session().readFile(file),
    recover: async (ifDead) => (!ifDead || host().hasLock) && host().send(undefined, { app, goOn: "recover" }).accepted,
  };
}
