import { noop } from "../core/util/abort.ts";
import { type Conversation, isBusy, openConversation, type Runner, recoverAndRead } from "../server/conversation.ts";
import { enqueueRun } from "../server/enqueue.ts";
import { perform } from "../server/perform.ts";
import { errorReply, json, Refusal, reporter } from "../server/replies.ts";
import { notFound } from "../server/route.ts";
import { COMMAND_URL, type Envelope } from "./link.ts";
import { objectStore, openSchedule, type Schedule, type ScheduledRun, type Storage } from "./storage.ts";

/** While there is work, an alarm is never further off than this. It keeps the object awake, or brings it back. */
const WATCH_MS = 5000;
/** Every writer shares the object's one store, and tells the others, so polling is only a safety net. */
const POLL_MS = 5000;

/** The life of one Durable Object, which keeps one conversation. */
export class ConversationObject {
  readonly #options: Runner;
  readonly #storage: Storage;
  readonly #env: unknown;
  readonly #store: ReturnType<typeof objectStore>;
  readonly #schedule: Schedule;
  /** The keys of scheduled runs that are on their way into the log. */
  readonly #starting = new Set<string | undefined>();
  /** How much work the alarm is being kept set for. */
  #keptAlive = 0;
  /** The alarm that is set, as far as this instance knows. */
  #alarmAt: number | undefined;

  constructor(options: Runner, storage: Storage, env: unknown) {
    this.#options = { ...options, pollMs: POLL_MS };
    this.#storage = storage;
    this.#env = env;
    this.#store = objectStore(storage);
    this.#schedule = openSchedule(storage);
  }

  async fetch(request: Request): Promise<Response> {
    let id: string | undefined;
    try {
      if (request.url !== COMMAND_URL) throw notFound();
      const envelope = (await request.json()) as Envelope;
      id = envelope.id;
      return await this.#handleCommand(envelope);
    } catch (error) {
      return errorReply(error, reporter(this.#options.onError, id));
    }
  }

  async alarm(): Promise<void> {
    this.#alarmAt = undefined;
    if (this.#keptAlive === 0) {
      const [id] = await this.#store.list({ limit: 1 });
      if (id !== undefined) await recoverAndRead(this.#open(id));
    }
    for (const scheduled of this.#schedule.due(Date.now())) this.#startScheduled(scheduled);
    if (this.#keptAlive > 0) await this.#setAlarmBy(Date.now() + WATCH_MS);
    await this.#setAlarmForSchedule();
  }

  async #handleCommand({ id, order: command }: Envelope): Promise<Response> {
    if (command.type === "unschedule") return json(this.#schedule.remove(command.name));
    if (command.type === "schedule") {
      this.#schedule.add({ id, name: command.name, send: command.send }, command.at);
      await this.#setAlarmForSchedule();
      return json(true);
    }
    const conversation = this.#open(id);
    const response = await perform(conversation, command);
    if (command.type === "delete") {
      this.#alarmAt = undefined;
      await this.#storage.deleteAlarm();
      // A send or a scheduled run may have come in behind the deletion.
      if (isBusy(conversation)) await this.#setAlarmBy(Date.now() + WATCH_MS);
      await this.#setAlarmForSchedule();
    }
    return response;
  }

  #open(id: string): Conversation {
    return openConversation(this.#options, this.#store, id, this.#env, (work) => this.#keepAlive(work));
  }

  /**
   * The alarm is written before the run's first entry, and an object's writes land in order. It is left set when the
   * work ends, since only the log can tell whether that end was stored.
   */
  #keepAlive(work: Promise<unknown>): void {
    this.#keptAlive++;
    this.#setAlarmBy(Date.now() + WATCH_MS).catch(reporter(this.#options.onError));
    void work.catch(noop).then(() => this.#keptAlive--);
  }

  /** An object has one alarm, so an earlier one stays. */
  async #setAlarmBy(at: number): Promise<void> {
    if (this.#alarmAt !== undefined && this.#alarmAt <= at) return;
    this.#alarmAt = at;
    await this.#storage.setAlarm(at);
  }

  async #setAlarmForSchedule(): Promise<void> {
    const next = this.#schedule.next();
    // One that is due already is waiting its turn, and is looked at again with the rest of the work.
    if (next !== undefined) await this.#setAlarmBy(Math.max(next, Date.now() + (this.#starting.size > 0 ? 1000 : 1)));
  }

  /** It leaves the schedule only once it is in the log, where its key keeps a second try from running it again. */
  #startScheduled({ id, name, send }: ScheduledRun): void {
    if (this.#starting.has(send.key)) return;
    this.#starting.add(send.key);
    const conversation = this.#open(id);
    const failed = (error: unknown): void => {
      if (!(error instanceof Refusal)) conversation.report(error);
    };
    const accepted = enqueueRun(conversation, send, noop).then(() => this.#schedule.remove(name, send.key), failed);
    this.#keepAlive(accepted.finally(() => this.#starting.delete(send.key)));
  }
}
