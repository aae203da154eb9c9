import type { Agent, Budget, Middleware, RunOptions } from "../core/types/agent.ts";
import type { Awaitable } from "../core/types/context.ts";
import type { Event, Failure } from "../core/types/events.ts";
import type { Input, Json, Pending, Usage } from "../core/types/messages.ts";
import type { Schema } from "../core/types/tools.ts";

/** What a value is after a trip through JSON: a `Date` is a string, and methods are gone. */
export type Stored<T> = unknown extends T
  ? T
  : T extends { toJSON(): infer Written }
    ? Written
    : T extends string | number | boolean | null | undefined
      ? T
      : T extends readonly unknown[]
        ? { [Index in keyof T]: Stored<T[Index]> }
        : T extends object
          ? { [Key in keyof T as T[Key] extends (...values: never[]) => unknown ? never : Key]: Stored<T[Key]> }
          : T;

/** What a step's work is given. */
export interface StepContext<App = unknown> {
  /** Fires when the job is interrupted or cancelled, or the step times out. */
  readonly signal: AbortSignal;
  /** Unique to this step of this job, and the same at every try. */
  readonly idempotencyKey: string;
  /** 1 for the first try. */
  readonly attempt: number;
  readonly app: App;
  /** Reports progress as a `progress` event. It is not stored. */
  readonly emit: (data: unknown) => void;
}

export interface StepOptions {
  /** It may run again after a crash or a timeout, with the same `idempotencyKey`. */
  readonly idempotent?: boolean;
  /** Further tries after a throw. Default 0. */
  readonly retries?: number;
  /** The pause before the second try. It doubles for each further one, up to 30 s. Default 50. */
  readonly retryDelayMs?: number;
  /** For each try. A step that times out may still be running, so it counts as abandoned. */
  readonly timeoutMs?: number;
}

export interface WaitOptions<Value = unknown> {
  readonly schema?: Schema<Value>;
  /** Counted from when the wait first began. It then rejects with the code `timeout`. */
  readonly timeoutMs?: number;
  /** JSON for whoever is to answer, such as the draft to sign. It is stored, and shown in `waits`. */
  readonly data?: unknown;
}

export interface MapOptions<Item> {
  /** Items in flight at once, those that wait included. Default 8. */
  readonly concurrency?: number;
  /** The item's name. Default: its index. */
  readonly key?: (item: Item) => string | number;
}

export type AgentStepOptions<App = unknown, Output = unknown> = Partial<
  Omit<RunOptions<App, Output>, "history" | "signal" | "onEvent">
>;

export interface AgentStepResult<Output = unknown> {
  readonly text: string;
  readonly output: Stored<Output>;
  readonly usage: Usage;
}

/** Lets an agent or a child need less of `app` than its workflow has, but not more. */
type ServedBy<App, Needs> = [App] extends [Needs] ? unknown : { readonly "needs an app that the flow lacks": Needs };

/** What a workflow does its work through. Each name may be used once in a flow. */
export interface Flow<App = unknown> {
  /** The job's id. */
  readonly id: string;
  readonly app: App;
  /** Runs `work` at most once, and stores its value or its error. */
  step<Value>(
    name: string,
    work: (ctx: StepContext<App>) => Awaitable<Value>,
    options?: StepOptions,
  ): Promise<Stored<Value>>;
  /** Runs an agent durably. It rejects unless the run completes, and the agent's approvals pause the job. */
  agent<Own, Needs, Output = Own>(
    name: string,
    agent: Agent<Needs, Own> & ServedBy<App, Needs>,
    input: Input,
    options?: AgentStepOptions<App, Output>,
  ): Promise<AgentStepResult<NoInfer<Output>>>;
  /** Gives each item a flow of its own. Every item gets its turn, and only then does it reject if one has failed. */
  map<Item, Value>(
    name: string,
    items: Iterable<Item>,
    each: (item: Item, flow: Flow<App>, index: number) => Awaitable<Value>,
    options?: MapOptions<Item>,
  ): Promise<Value[]>;
  /** Gives the value that is sent to the job under this name, before or after the wait begins. */
  wait<Value = unknown>(name: string, options?: WaitOptions<Value>): Promise<Value>;
  /** Resolves `ms` after it first began. The job pauses meanwhile, unless other steps are at work. */
  sleep(name: string, ms: number): Promise<void>;
  /** Runs another workflow inside this job, with its names under `name`. */
  child<Given, Output, Needs>(
    name: string,
    workflow: Workflow<Given, Output, Needs> & ServedBy<App, Needs>,
    input: NoInfer<Given>,
  ): Promise<Output>;
}

export interface WorkflowOptions<Parsed = unknown, Output = unknown, App = unknown> {
  /** Tells its wake-ups from those of others. A scheduler needs it, and it must stay the same across deploys. */
  readonly name?: string;
  /** A job that was begun under another version is refused. */
  readonly version?: string | number;
  readonly input?: Schema<Parsed>;
  /** For all of a job's agents together, across its pauses. */
  readonly budget?: JobBudget;
  /** Added to each agent step. */
  readonly middleware?: readonly Middleware<App>[];
  readonly run: (input: Parsed, flow: Flow<App>) => Awaitable<Output>;
}

export type JobBudget = Pick<Budget, "tokens" | "cost">;

/** A checked definition. `Given` is what its input schema accepts. */
export interface Workflow<Given = unknown, Output = unknown, App = unknown>
  extends Omit<WorkflowOptions<never, Output, App>, "input"> {
  readonly input?: Schema;
  /** Only for the type checker. It is never set. */
  readonly "~accepts"?: (input: Given) => void;
}

/** A wait or a sleep that is open. */
export interface JobWait {
  readonly name: string;
  /** Its deadline, in milliseconds since 1970. */
  readonly until?: number;
  readonly sleep?: true;
  readonly data?: Json;
}

/** A call that an agent step waits for. Its id begins with the step's name. */
export interface JobPending extends Pending {
  readonly step: string;
}

export interface JobFailure extends Failure {
  /** The step whose error it was, if it was one's. */
  readonly step?: string;
}

/** A step, agent, wait or sleep that has begun. */
export interface JobStep {
  /** Its path, such as `pages/3/fetch`. */
  readonly name: string;
  readonly type: "step" | "agent" | "wait" | "sleep";
  /** `queued`: it is to be tried again. `closed`: the job ended, or a deploy removed it, while it waited. */
  readonly status: "queued" | "running" | "waiting" | "completed" | "failed" | "abandoned" | "closed";
  readonly startedAt: number;
  readonly endedAt?: number;
  /** How often it has been started, if more than once. */
  readonly attempts?: number;
  readonly error?: Failure;
}

interface JobProgress {
  readonly waits: readonly JobWait[];
  readonly pending: readonly JobPending[];
  /** Of all its agents, since the job began. */
  readonly usage: Usage;
}

/** `aborted`: its signal interrupted it, and it can be carried on. A job that fails rejects. */
export type JobResult<Output = unknown> = JobProgress &
  Readonly<
    { status: "completed"; output: Stored<Output> } | { status: "paused" | "aborted" | "cancelled"; output?: undefined }
  >;

/** All of a job's status but its steps. */
export interface JobSummary<Output = unknown> extends JobProgress {
  /** `running` also stands for a job whose process has died, until it is recovered. */
  readonly status: "running" | "paused" | "aborted" | "completed" | "failed" | "cancelled";
  readonly output?: Stored<Output>;
  readonly error?: JobFailure;
  /** Values that were sent early, and then failed their wait's schema. */
  readonly refused: readonly { readonly name: string; readonly value: Json; readonly message: string }[];
  /** The names of values that were sent, and that no wait has taken yet. */
  readonly unclaimed: readonly string[];
}

/** Where a job stands, as `status()` gives it. */
export interface JobStatus<Output = unknown> extends JobSummary<Output> {
  /** In the order in which they began. */
  readonly steps: readonly JobStep[];
}

/** JSON. A step that is only replayed has no events. */
export type JobEvent = Readonly<
  | { type: "step"; step: JobStep }
  | { type: "agent"; name: string; event: Event }
  | { type: "progress"; name: string; data: Json }
  | ({ type: "end" } & JobSummary)
>;

export type JobRunOptions<App = unknown> = {
  /** Interrupts the job, and does not end it. */
  readonly signal?: AbortSignal | undefined;
  readonly onEvent?: ((event: JobEvent) => unknown) | undefined;
  /** In place of the workflow's. */
  readonly budget?: JobBudget;
} & (undefined extends App ? { readonly app?: App } : { readonly app: App });
