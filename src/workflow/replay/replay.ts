import { type AgentError, configError } from "../../core/error.ts";
import type { Agent } from "../../core/types/agent.ts";
import type { Input, Json } from "../../core/types/messages.ts";
import type { Schema } from "../../core/types/tools.ts";
import { noop } from "../../core/util/abort.ts";
import type { State } from "../../session/log/state.ts";
import { stepError } from "../errors.ts";
import { jobOf, type Outcome } from "../log/state.ts";
import type { AgentStepOptions, StepContext, StepOptions } from "../types.ts";
import { copyOf, restore } from "../values.ts";
import { Causes } from "./causes.ts";
import { Heap } from "./heap.ts";

export interface StepRequest {
  readonly type: "step";
  readonly name: string;
  readonly work: (ctx: StepContext) => unknown;
  readonly options: StepOptions;
}

export interface AgentRequest {
  readonly type: "agent";
  readonly name: string;
  readonly agent: Agent;
  readonly input: Input;
  readonly options: AgentStepOptions;
}

export interface WaitRequest {
  readonly type: "wait" | "sleep";
  readonly name: string;
  readonly ms: number | undefined;
  readonly schema?: Schema;
  readonly data?: Json;
}

/** What a workflow asks of its flow. `name` is the whole path. */
export type Request = StepRequest | AgentRequest | WaitRequest;

/** How the workflow's function ended. */
export type Conclusion = { readonly returned: unknown } | { readonly thrown: unknown };

export interface ReplayHooks {
  /** Gets each request that has no stored outcome. Once it has one, call `settled`. */
  perform(request: Request): void;
  /** There may be an outcome to deliver, or a conclusion. */
  changed(): void;
}

interface Asked {
  readonly request: Request;
  readonly resolve: (value: unknown) => void;
  readonly reject: (error: unknown) => void;
}

/**
 * No runtime says when its promise jobs have run out, and a timer for each outcome would take minutes for a long job.
 * So a workflow counts as at rest once it has not used its flow for this many turns of the promise queue.
 */
const REST_TURNS = 100;
/** The same, before a decision that takes the workflow's silence for an answer: to skip an outcome, or to pause. */
export const LONG_REST_TURNS = 2000;

/**
 * One pass through a workflow's function. Outcomes reach it one at a time, in the order of the log, whether they were
 * stored a day ago or just now. So the function takes the same path each time.
 */
export class Replay {
  conclusion: Conclusion | undefined;
  readonly causes = new Causes();
  readonly #state: State;
  readonly #hooks: ReplayHooks;
  readonly #names = new Set<string>();
  readonly #unsettled = new Map<string, Asked>();
  readonly #ready = new Heap<{ readonly order: number; readonly outcome: Outcome; readonly asked: Asked }>();
  /** Work between steps that is isolane's own, such as an async schema. No outcome is delivered meanwhile. */
  readonly #holds = new Set<Promise<unknown>>();
  #nextOrder = 0;
  /** The turns that have been waited since the function last got something from its flow, or used it. */
  #quietTurns = 0;
  #closed = false;

  constructor(state: State, hooks: ReplayHooks) {
    this.#state = state;
    this.#hooks = hooks;
  }

  /** Once it is closed, the function gets nothing more, and so its own `catch` and `finally` can begin nothing. */
  get closed(): boolean {
    return this.#closed;
  }

  get hasReady(): boolean {
    return this.#ready.first !== undefined;
  }

  /** Whether it has got past the first `count` outcomes of the log. */
  hasPassed(count: number): boolean {
    return this.#nextOrder >= count;
  }

  hasOutcome(name: string): boolean {
    return jobOf(this.#state).steps.get(name)?.outcome !== undefined;
  }

  close(): void {
    this.#closed = true;
  }

  conclude(conclusion: Conclusion): void {
    if (this.#closed) return;
    this.conclusion = conclusion;
    this.close();
    this.#hooks.changed();
  }

  /** For a mistake in the workflow, which its own `catch` must not hide. */
  fail(error: AgentError): void {
    this.conclude({ thrown: error });
  }

  noteActivity(): void {
    this.#quietTurns = 0;
  }

  /** Takes a path for one use. False if nothing more may begin. */
  claim(name: string): boolean {
    this.noteActivity();
    if (this.#names.has(name)) {
      const remedy = "Give each its own, as with a loop's counter in the name, or flow.map.";
      this.fail(configError(`The name ${JSON.stringify(name)} is used twice in one job. ${remedy}`));
    }
    this.#names.add(name);
    return !this.#closed;
  }

  hold<T>(work: Promise<T>): Promise<T> {
    const release = (): void => {
      this.#holds.delete(held);
      this.noteActivity();
    };
    const held = work.then(release, release);
    this.#holds.add(held);
    return work;
  }

  ask(request: Request): Promise<unknown> {
    const { name, type } = request;
    const stored = jobOf(this.#state).steps.get(name);
    if (stored && stored.type !== type && !this.#names.has(name)) {
      const change = `is stored as that of a flow.${stored.type}, and is now that of a flow.${type}`;
      this.fail(configError(`The name ${JSON.stringify(name)} ${change}. Give the new one another name.`));
    }
    const promise = new Promise((resolve, reject) => {
      if (!this.claim(name)) return;
      this.causes.stepBegan();
      this.#unsettled.set(name, { request, resolve, reject });
      if (stored?.outcome) this.settled(name);
      else this.#hooks.perform(request);
    });
    // The error is in the log, so a step that nobody awaits must not end the process.
    promise.catch(noop);
    return promise;
  }

  /** Lines up a request's outcome, if the log has it. */
  settled(name: string): void {
    const outcome = jobOf(this.#state).steps.get(name)?.outcome;
    const asked = this.#unsettled.get(name);
    if (!outcome || !asked) return;
    this.#unsettled.delete(name);
    this.#ready.push({ order: outcome.order, outcome, asked });
    this.#hooks.changed();
  }

  /** Resolves once the function is at rest. */
  async rest(turns = REST_TURNS): Promise<void> {
    while (this.#quietTurns < turns || this.#holds.size > 0) {
      if (this.#holds.size > 0) await Promise.all(this.#holds);
      else await undefined;
      this.#quietTurns++;
    }
  }

  /** Lets the function come to rest, and gives it the earliest outcome that it has asked for. False if there is none. */
  async deliverNext(): Promise<boolean> {
    await this.rest();
    // An earlier one has not been asked for. Either it is about to be, or a deploy has removed its step.
    if ((this.#ready.first?.order ?? 0) > this.#nextOrder) await this.rest(LONG_REST_TURNS);
    const next = this.#closed ? undefined : this.#ready.pop();
    if (!next) return false;
    this.#nextOrder = Math.max(this.#nextOrder, next.order + 1);
    this.noteActivity();
    this.#deliver(next.asked, next.outcome);
    return true;
  }

  #deliver({ request, resolve, reject }: Asked, outcome: Outcome): void {
    const { name } = request;
    if (outcome.error) {
      const error = stepError(name, outcome.error);
      this.causes.stepFailed(name, error);
      reject(error);
    } else if (request.type === "wait") {
      const sent = jobOf(this.#state).sent.get(name)?.value;
      void this.hold(restore(request.schema, sent, outcome)).then((checked) => {
        if (checked.problem === undefined) resolve(checked.value);
        else this.fail(configError(`The value of ${JSON.stringify(name)} no longer fits: ${checked.problem}`));
      });
    } else {
      resolve(copyOf(outcome.value));
    }
  }

  /** Takes the names of the failed steps whose errors came too late for the function to see. */
  takeUnseenFailures(): string[] {
    const names: string[] = [];
    for (let next = this.#ready.pop(); next; next = this.#ready.pop()) {
      if (next.outcome.error) names.push(next.outcome.step);
    }
    return names;
  }
}
