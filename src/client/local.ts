import type { SessionHost } from "../session/host.ts";
import type { Feed, Link } from "./link.ts";
import type { LocalOptions } from "./types.ts";

/** It comes with the session, so that the client imports none of the session's code. */
export function hostOf(session: unknown): SessionHost {
  return (session as { "~host": SessionHost })["~host"];
}

export function localLink(options: () => LocalOptions<unknown>): Link {
  const host = (): SessionHost => hostOf(options().session);
  const app = (): unknown => options().app;
  const follow =
    (after?: string, run?: string): Feed =>
    async (take, signal) => {
      for await (const batch of host().follow({ after, run, signal })) batch.forEach(take);
    };
  return {
    ...options().session,
    standing: host().snapshot,
    follow,
    send: async (ask, key) => follow("", await host().send(ask.input ?? ask, { key, app }).accepted),
    recover: () => host().send(undefined, { app, goOn: "recover" }).accepted,
  };
}
