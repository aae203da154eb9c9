import { AgentError, messageOf } from "../core/error.ts";
import type { Failure } from "../core/types/events.ts";
import type { Entry, Store } from "../core/types/store.ts";
import { aFunction, checkOptions } from "../core/util/check.ts";
import { json } from "../server/replies.ts";
import { checkId } from "../session/stores/arguments.ts";
import { damagedLogError, entriesBeforeDamage } from "../session/stores/damage.ts";
import { checkNamespace, type Namespace } from "./link.ts";

/** A host that cannot be routed to a Worker, so only the server's own code can ask an object for its log. */
export const LOG_URL = "https://isolane.invalid/log";

interface LogReply {
  readonly entries: readonly Entry[];
  /** Why the log could not be read past `entries`. */
  readonly damage?: string;
}

/**
 * The logs in Durable Objects, read-only, as the inspector's `store`. Objects cannot be listed, so `list` gives the ids
 * from your own index. With several namespaces, an id is read from the first that has a log for it.
 *
 * @example
 * inspector({ authorize, store: (env) => objectLogs(env.CONVERSATION, { list: (page) => idsInIndex(env, page) }) });
 */
export function objectLogs(
  namespaces: Namespace | readonly Namespace[],
  options: Pick<Store, "list"> = {},
): Pick<Store, "read" | "list"> {
  const all = [namespaces].flat();
  for (const namespace of all) checkNamespace(namespace, "The first argument of objectLogs()");
  checkOptions("the options of objectLogs()", options, { list: aFunction });
  return {
    list: options.list,
    async read(id, from = 0) {
      checkId(id);
      for (const namespace of all) {
        const { entries, damage } = await fetchLog(namespace, id);
        if (damage !== undefined) throw damagedLogError(damage, entries.slice(from));
        if (entries.length > 0) return entries.slice(from);
      }
      return [];
    },
  };
}

async function fetchLog(namespace: Namespace, id: string): Promise<LogReply> {
  const object = namespace.get(namespace.idFromName(id) as never);
  const response = (await object.fetch(LOG_URL, { method: "POST", body: JSON.stringify({ id }) })) as Response;
  if (response.ok) return response.json();
  const reply = (await response.json().catch(() => undefined)) as { error?: Failure } | undefined;
  const reason = reply?.error?.message ?? `HTTP ${response.status}`;
  throw new AgentError("store", `The Durable Object ${JSON.stringify(id)} did not give its log: ${reason}`);
}

/** The object's side. It writes nothing, and starts no work. */
export async function serveLog(request: Request, store: Pick<Store, "read">): Promise<Response> {
  const { id } = (await request.json()) as { id: string };
  try {
    return json({ entries: await store.read(id) } satisfies LogReply);
  } catch (error) {
    const entries = entriesBeforeDamage(error);
    if (!entries) throw error;
    return json({ entries, damage: messageOf(error) } satisfies LogReply);
  }
}
