import type { Host } from "../session/host.ts";
import type { Feed, Link } from "./link.ts";
import type { LocalOptions } from "./types.ts";

/** Found by its symbol, so that the client imports none of the session's code. */
export function hostOf(session: unknown): Host {
  return (session as Record<symbol, Host>)[Symbol.for("isolane.host")] as Host;
}

export function localLink(options: () => LocalOptions<unknown>): Link {
  const host = (): Host => hostOf(options().session);
  const app = (): unknown => options().app;
  const follow =
    (after?: string, run?: string): Feed =>
    async (take, signal) => {
      for await (const batch of host().follow({ after, run, signal })) batch.forEach(take);
    };
  return {
    ...options().session,
    standing: host().standing,
    follow,
    send: async (ask, key) => follow("", await host().send(ask.input ?? ask, { key, app }).accepted),
    recover: () => host().recover({ app }).accepted,
  };
}
