import { noop } from "../core/util/abort.ts";
import { admit } from "../server/admit.ts";
import { type Conversation, look, openConversation, type Runner } from "../server/conversation.ts";
import { openLanes } from "../server/lanes.ts";
import { perform } from "../server/perform.ts";
import { errorReply, json, Refusal, reporter } from "../server/replies.ts";
import { notFound } from "../server/route.ts";
import { type Envelope, ORDER_URL } from "./link.ts";
import { objectStore, openAgenda, type Planned, type Storage } from "./storage.ts";

/** While there is work, an alarm is never further off than this. It keeps the object awake, or brings it back. */
const WATCH_MS = 5000;
/** Every writer shares the object's one store, and tells the others, so polling is only a safety net. */
const POLL_MS = 5000;

export interface Keeper {
  fetch(request: Request): Promise<Response>;
  alarm(): Promise<void>;
}

/** The life of one Durable Object, which keeps one conversation. */
export function openKeeper(given: Runner, storage: Storage, env: unknown): Keeper {
  const options = { ...given, pollMs: POLL_MS };
  const store = objectStore(storage);
  const agenda = openAgenda(storage);
  const lanes = openLanes(store);
  /** The keys of planned runs that are on their way into the log. */
  const firing = new Set<string | undefined>();
  let busy = 0;
  /** The alarm that is set, as far as this instance knows. */
  let armedAt: number | undefined;

  function arm(at: number): Promise<void> {
    if (armedAt !== undefined && armedAt <= at) return Promise.resolve();
    armedAt = at;
    return storage.setAlarm(at);
  }

  /**
   * The alarm is written before the run's first entry, and an object's writes land in order. It is left set when the
   * work ends, since only the log can tell whether that end was stored.
   */
  function keepAlive(work: Promise<unknown>): void {
    busy++;
    arm(Date.now() + WATCH_MS).catch(reporter(options.onError));
    void work.catch(noop).then(() => busy--);
  }

  const open = (id: string): Conversation => openConversation(options, lanes, id, env, keepAlive);

  function armForAgenda(): Promise<void> | undefined {
    const next = agenda.next();
    // One that is due already is waiting its turn, and is looked at again with the rest of the work.
    if (next !== undefined) return arm(Math.max(next, Date.now() + (firing.size > 0 ? 1000 : 1)));
  }

  /** It leaves the agenda only once it is in the log, where its key keeps a second try from running it again. */
  function fire({ id, name, send }: Planned): void {
    if (firing.has(send.key)) return;
    firing.add(send.key);
    const conversation = open(id);
    const failed = (error: unknown): void => {
      if (!(error instanceof Refusal)) conversation.report(error);
    };
    const admitted = admit(conversation, send, noop).then(() => agenda.remove(name, send.key), failed);
    keepAlive(admitted.finally(() => firing.delete(send.key)));
  }

  async function obey({ id, order }: Envelope): Promise<Response> {
    if (order.type === "unschedule") return json(agenda.remove(order.name));
    if (order.type === "schedule") {
      agenda.add({ id, name: order.name, send: order.send }, order.at);
      await armForAgenda();
      return json(true);
    }
    const response = await perform(open(id), order);
    if (order.type === "delete") {
      armedAt = undefined;
      await storage.deleteAlarm();
      // A send or a plan may have come in behind the deletion.
      if (lanes.tickets(id).length > 0) await arm(Date.now() + WATCH_MS);
      await armForAgenda();
    }
    return response;
  }

  return {
    async fetch(request) {
      let id: string | undefined;
      try {
        if (request.url !== ORDER_URL) throw notFound();
        const envelope = (await request.json()) as Envelope;
        id = envelope.id;
        return await obey(envelope);
      } catch (error) {
        return errorReply(error, reporter(options.onError, id));
      }
    },
    async alarm() {
      armedAt = undefined;
      if (busy === 0) {
        const [id] = await store.list({ limit: 1 });
        if (id !== undefined) await look(open(id));
      }
      for (const planned of agenda.due(Date.now())) fire(planned);
      if (busy > 0) await arm(Date.now() + WATCH_MS);
      await armForAgenda();
    },
  };
}
