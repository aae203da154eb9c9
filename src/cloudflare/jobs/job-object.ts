import { ChangeNotifier } from "../../server/changes.ts";
import { type JobChange, jobTopic } from "../../server/jobs/changes.ts";
import { type HostedJob, type JobRunner, openJob } from "../../server/jobs/host.ts";
import { performJobCall, performJobCommand } from "../../server/jobs/perform.ts";
import { notFound } from "../../server/path.ts";
import { errorReply, type Report, reporter } from "../../server/replies.ts";
import { coordinatorOf } from "../../session/coordinator/coordinator.ts";
import { wakeJob } from "../../workflow/wake.ts";
import { SharedAlarm } from "../alarm.ts";
import { replyWith } from "../link.ts";
import { LOG_URL, serveLog } from "../object-logs.ts";
import {
  deletedId,
  dropConversationTables,
  forgetDeleted,
  hasLog,
  objectStore,
  POLL_MS,
  rememberDeleted,
  type Storage,
} from "../storage.ts";
import { JOB_URL, type JobEnvelope } from "./link.ts";

/**
 * The life of one Durable Object, which keeps one job. Its alarm is set before each write, and each alarm sets the next
 * from the log: soon while the job runs, at its next deadline while it is paused, and none once it has ended.
 */
export class JobObject {
  readonly #runner: JobRunner;
  readonly #storage: Storage;
  readonly #env: unknown;
  readonly #store: ReturnType<typeof objectStore>;
  readonly #alarm: SharedAlarm;
  readonly #report: Report;
  readonly #notifier: ChangeNotifier<JobChange> | undefined;
  #failedAlarms = 0;
  /** Until then, an earlier instance may have died before `onChange` had heard of its last write. */
  #hasNotified = false;

  constructor(runner: JobRunner, storage: Storage, env: unknown) {
    const { workflow, onChange, onError } = runner;
    this.#runner = { ...runner, pollMs: POLL_MS };
    this.#storage = storage;
    this.#env = env;
    this.#report = reporter(onError);
    this.#alarm = new SharedAlarm(storage);
    this.#store = objectStore(storage, {
      aroundAppend: (append) => this.#alarm.watch().then(append),
      delete: (id) => this.#deleteLog(id),
    });
    const scheduler = {
      wake: (_: string, at: number) => this.#alarm.setBy(at),
      delivered: (change: JobChange) => void this.#afterNotifying(change).catch(this.#report),
    };
    const notifying = { topic: jobTopic(workflow), coordinator: coordinatorOf(this.#store), envOf: () => env };
    this.#notifier = onChange && new ChangeNotifier({ ...notifying, onChange, onError, scheduler });
  }

  async fetch(request: Request): Promise<Response> {
    if (request.url === LOG_URL)
      return serveLog(request, this.#store).catch((error) => errorReply(error, this.#report));
    if (request.url !== JOB_URL) return errorReply(notFound(), this.#report);
    const envelope = (await request.json()) as JobEnvelope;
    const job = this.#open(envelope.id);
    return "call" in envelope
      ? replyWith(performJobCall(job, envelope.call))
      : performJobCommand(job, envelope.command);
  }

  /** The platform gives up on an alarm that keeps throwing, so this one never throws, and sets the next try itself. */
  async alarm(): Promise<void> {
    this.#alarm.onFired();
    let id: string | undefined;
    try {
      id = (await this.#store.list({ limit: 1 }))[0] ?? deletedId(this.#storage);
      if (id === undefined) return;
      const isOwed = !this.#hasNotified || this.#notifier?.isOwed(id);
      await Promise.all([wakeJob(this.#open(id)), isOwed && this.#notify(id)]);
      this.#failedAlarms = 0;
    } catch (error) {
      reporter(this.#runner.onError, id)(error);
      await this.#alarm.retryAfter(++this.#failedAlarms);
    }
  }

  /** The alarm comes first, in case this instance dies while the hook is at work. */
  async #notify(id: string): Promise<void> {
    if (!this.#notifier) return;
    await this.#alarm.watch();
    await this.#notifier.onWakeUp(id);
  }

  #open(id: string): HostedJob {
    const wake = (at: number): Promise<void> => this.#alarm.setBy(Math.max(at, Date.now() + 1));
    // An object's work outlives its request, and the alarm keeps the object awake meanwhile.
    const keepAlive = (): void => {};
    return openJob(this.#runner, { store: this.#store, files: undefined, env: this.#env, wake, keepAlive }, id);
  }

  async #deleteLog(id: string): Promise<void> {
    if (!this.#notifier) return this.#deleteAll();
    this.#storage.transactionSync(() => {
      dropConversationTables(this.#storage);
      rememberDeleted(this.#storage, id);
    });
  }

  async #deleteAll(): Promise<void> {
    await Promise.all([this.#storage.deleteAll(), this.#alarm.moveTo(Infinity)]);
  }

  /** Finishes a deletion, unless the id is being used again. */
  async #afterNotifying({ status }: JobChange): Promise<void> {
    this.#hasNotified = true;
    if (status !== "deleted") return;
    if (hasLog(this.#storage)) forgetDeleted(this.#storage);
    else await this.#deleteAll();
  }
}
