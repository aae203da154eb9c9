import type { FileStore } from "../core/types/files.ts";
import { noop } from "../core/util/abort.ts";
import { type Change, ChangeNotifier, conversationTopic as topic } from "../server/changes.ts";
import { type Conversation, openConversation, type Runner, resolveOption } from "../server/conversation.ts";
import { performDirect } from "../server/direct.ts";
import { enqueueRun } from "../server/enqueue.ts";
import { assertCanTake } from "../server/files.ts";
import { notFound } from "../server/path.ts";
import { perform } from "../server/perform.ts";
import { errorReply, isPublic, type Report, reporter } from "../server/replies.ts";
import { handleWakeUp } from "../session/attend.ts";
import { coordinatorOf } from "../session/coordinator/coordinator.ts";
import { hasWork, nextDueTime } from "../session/due.ts";
import { aFileStore } from "../session/files/storage.ts";
import { unschedule } from "../session/schedule.ts";
import { SharedAlarm, SubclassAlarm } from "./alarm.ts";
import { COMMAND_URL, type Envelope, replyWith, type ServerCommand, SOCKET_URL } from "./link.ts";
import { LOG_URL, serveLog } from "./object-logs.ts";
import { ScheduledRuns } from "./scheduled-runs.ts";
import { PageSockets } from "./sockets.ts";
import {
  deletedId,
  dropConversationTables,
  forgetDeleted,
  objectStore,
  POLL_MS,
  rememberDeleted,
  type Storage,
} from "./storage.ts";

/** A request holds its conversation's files several times over, and an isolate has 128 MB. */
const MAX_INLINE_FILE_BYTES = 24 * 2 ** 20;

export type ObjectOptions = Runner & {
  readonly files?: FileStore | ((env: unknown, storage: Storage) => FileStore);
};

/** The life of one Durable Object, which keeps one conversation. */
export class ConversationObject {
  readonly sockets: PageSockets;
  readonly #options: Runner;
  readonly #storage: Storage;
  readonly #env: unknown;
  readonly #store: ReturnType<typeof objectStore>;
  readonly #files: FileStore | undefined;
  readonly #report: Report;
  readonly #alarm: SharedAlarm;
  /** Only a class that is made to be extended has this. The rest of its storage is not ours to delete. */
  readonly #subclassAlarm: SubclassAlarm | undefined;
  readonly #scheduled: ScheduledRuns;
  readonly #notifier: ChangeNotifier | undefined;
  /** The keys of scheduled runs that are on their way into the log. */
  readonly #starting = new Set<string | undefined>();
  /** How much work the alarm is being kept set for. */
  #keptAlive = 0;
  /** How much work has ever begun, which tells whether any began during a read. */
  #begun = 0;
  /** The conversation's id, if this instance has written to it since it last put the alarm off. */
  #lastWritten: string | undefined;
  #failedAlarms = 0;
  /** Until then, an earlier instance may have died before `onChange` had heard of its last write. */
  #hasNotified = false;

  constructor(options: ObjectOptions, state: { storage: Storage }, env: unknown, onAlarm?: (info: object) => unknown) {
    const { storage } = state;
    const { onChange, onError } = options;
    this.sockets = new PageSockets(state);
    this.#options = { ...options, pollMs: POLL_MS };
    this.#storage = storage;
    this.#env = env;
    this.#report = reporter(onError);
    this.#store = objectStore(storage, {
      aroundAppend: (append) => this.#append(append),
      delete: (id) => this.#deleteLog(id),
    });
    this.#files = resolveOption("files", options.files, aFileStore, env, storage);
    this.#alarm = new SharedAlarm(storage);
    this.#subclassAlarm = onAlarm && new SubclassAlarm(storage, this.#alarm, onAlarm);
    this.#scheduled = new ScheduledRuns(storage);

    const coordinator = coordinatorOf(this.#store);
    const scheduler = {
      wake: (_: string, at: number) => this.#alarm.setBy(at),
      delivered: (change: Change) => void this.#afterNotifying(change).catch(this.#report),
    };
    coordinator.onAppend((id) => {
      this.#lastWritten = id;
      this.sockets.notify();
    });
    this.#notifier =
      onChange && new ChangeNotifier({ topic, coordinator, onChange, onError, envOf: () => env, scheduler });
  }

  async fetch(request: Request): Promise<Response> {
    let id: string | undefined;
    try {
      if (request.url === SOCKET_URL) return this.sockets.accept();
      if (request.url === LOG_URL) return await serveLog(request, this.#store);
      if (request.url !== COMMAND_URL) throw notFound();
      const envelope = (await request.json()) as Envelope;
      id = envelope.id;
      return await this.#handleCommand(this.#open(id), envelope.order);
    } catch (error) {
      return errorReply(error, reporter(this.#options.onError, id));
    }
  }

  /** One duty's failure keeps neither the others from their turn, nor the alarm from being set again. */
  async alarm(): Promise<void> {
    this.#alarm.onFired();
    let failed = false;
    for (const duty of [this.#catchUp, this.#startDueRuns, this.#runSubclassAlarm, this.#setAlarmForLater]) {
      await duty.call(this).catch((error) => {
        failed = true;
        this.#report(error);
      });
    }
    this.#failedAlarms = failed ? this.#failedAlarms + 1 : 0;
    if (failed) await this.#alarm.retryAfter(this.#failedAlarms);
    if (this.#keptAlive > 0) await this.#alarm.watch();
  }

  #handleCommand(conversation: Conversation, command: Envelope["order"]): Promise<Response> {
    if (command.type !== "schedule" && command.type !== "unschedule" && command.type !== "direct") {
      return perform(conversation, command);
    }
    return replyWith(this.#handleServerCommand(conversation, command));
  }

  async #handleServerCommand(conversation: Conversation, command: ServerCommand): Promise<unknown> {
    // A name is either in the log or in the table of scheduled runs, and never in both.
    if (command.type === "unschedule") return this.#scheduled.remove(command.name);
    if (command.type === "direct") {
      const { call } = command;
      const value = await performDirect(conversation, call);
      if (call.method === "schedule") this.#scheduled.remove(value as string);
      return call.method === "unschedule" ? this.#scheduled.remove(call.name) || value : value;
    }
    const { id } = conversation;
    const { name, send, at } = command;
    if (send.input) await assertCanTake(conversation, send.input);
    await unschedule(conversation, name);
    this.#scheduled.add({ id, name, send }, at);
    await this.#alarm.setBy(Math.max(at, Date.now() + 1));
    return true;
  }

  #open(id: string): Conversation {
    const platform = {
      store: this.#store,
      files: this.#files,
      env: this.#env,
      wake: (at: number) => this.#alarm.setBy(at),
      keepAlive: (work: Promise<unknown>) => this.#keepAlive(work),
      maxInlineFileBytes: MAX_INLINE_FILE_BYTES,
    };
    return openConversation(this.#options, platform, id);
  }

  #keepAlive(work: Promise<unknown>): void {
    this.#keptAlive++;
    this.#begun++;
    const done = work.catch(noop).then(() => {
      this.#keptAlive--;
      return this.#putAlarmOff();
    });
    done.catch(this.#report);
  }

  /** The alarm is written before the entry, and an object's writes land in order. */
  #append(append: () => Promise<boolean>): Promise<boolean> {
    const appended = this.#alarm.watch().then(append);
    this.#keepAlive(appended);
    return appended;
  }

  /** Once the log shows that all is done and `onChange` has heard, the object sleeps until something is due. */
  async #putAlarmOff(): Promise<void> {
    const id = this.#lastWritten;
    const begun = this.#begun;
    if (id === undefined || this.#keptAlive > 0 || this.#failedAlarms > 0 || this.#notifier?.isOwed(id)) return;
    const conversation = this.#open(id);
    const { state } = await conversation.coordinator.readLog(id);
    const times = [nextDueTime(state), this.#scheduled.next(), this.#subclassAlarm?.next()];
    if (this.#begun !== begun || hasWork(conversation, state)) return;
    this.#lastWritten = undefined;
    await this.#alarm.moveTo(Math.max(Math.min(...times.map((at) => at ?? Infinity)), Date.now() + 1));
  }

  /** Does what is due in the log, and what an instance that died has left undone. */
  async #catchUp(): Promise<void> {
    const [stored] = await this.#store.list({ limit: 1 });
    const id = stored ?? deletedId(this.#storage);
    if (id === undefined) return;
    if (this.#notifier && (!this.#hasNotified || this.#notifier.isOwed(id))) {
      this.#keepAlive(this.#notifier.onWakeUp(id).catch(this.#report));
    }
    if (stored !== undefined) await handleWakeUp(this.#open(id));
  }

  async #startDueRuns(): Promise<void> {
    for (const { name, key } of this.#scheduled.due(Date.now())) if (!this.#starting.has(key)) this.#startRun(name);
  }

  /** It leaves the schedule only once it is in the log, where its key keeps a second try from running it again. */
  #startRun(name: string): void {
    const { id, send } = this.#scheduled.read(name);
    const conversation = this.#open(id);
    const remove = (): unknown => this.#scheduled.remove(name, send.key);
    const onRefused = (error: unknown): void => {
      const canNeverBegin = isPublic(error) && (error.httpStatus === 400 || error.httpStatus === 413);
      if (canNeverBegin || !isPublic(error)) conversation.report(error);
      if (canNeverBegin) remove();
    };
    this.#starting.add(send.key);
    const accepted = enqueueRun(conversation, send).then(remove, onRefused);
    this.#keepAlive(accepted.finally(() => this.#starting.delete(send.key)));
  }

  async #runSubclassAlarm(): Promise<void> {
    await this.#subclassAlarm?.runIfDue().catch(this.#report);
  }

  async #setAlarmForLater(): Promise<void> {
    const subclass = this.#subclassAlarm?.next();
    if (subclass !== undefined) await this.#alarm.setBy(Math.max(subclass, Date.now() + 1));
    const run = this.#scheduled.next();
    // One that is due already is waiting its turn, and is looked at again with the rest of the work.
    if (run !== undefined) await this.#alarm.setBy(Math.max(run, Date.now() + (this.#starting.size > 0 ? 1000 : 1)));
  }

  async #deleteLog(id: string): Promise<void> {
    if (!this.#notifier && !this.#subclassAlarm) return this.#deleteAll();
    if (this.#notifier) await this.#alarm.watch();
    this.#storage.transactionSync(() => {
      dropConversationTables(this.#storage);
      if (this.#notifier) rememberDeleted(this.#storage, id);
    });
  }

  async #deleteAll(): Promise<void> {
    await Promise.all([this.#storage.deleteAll(), this.#alarm.moveTo(Infinity)]);
  }

  /** Finishes a deletion, unless the id is being used again. */
  async #afterNotifying({ id, deleted }: Change): Promise<void> {
    this.#hasNotified = true;
    if (!deleted) return this.#putAlarmOff();
    const tasks = coordinatorOf(this.#store).queue.tasks(id);
    const isInUse = tasks.some(({ type }) => type !== "delete") || this.#scheduled.next() !== undefined;
    if (!this.#subclassAlarm && !isInUse) return this.#deleteAll();
    forgetDeleted(this.#storage);
    await this.#putAlarmOff();
  }
}
