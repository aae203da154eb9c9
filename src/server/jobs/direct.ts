import { configError, messageOf } from "../../core/error.ts";
import { copyAnswers } from "../../core/tools/answers.ts";
import type { Json } from "../../core/types/messages.ts";
import { aList, anything, checkOptions } from "../../core/util/check.ts";
import type { SessionAnswer } from "../../session/session.ts";
import { checkId } from "../../session/stores/arguments.ts";
import type { JobStatus } from "../../workflow/types.ts";
import { throughJson } from "../../workflow/values.ts";
import type { JobCall } from "./perform.ts";

interface CallerOption {
  /** Stored, as if `authorize` had returned it. */
  readonly caller?: Json;
}

/**
 * A hosted job, for the server's own code. Nothing here asks `authorize`. Each write resolves once it is stored, and the
 * host then carries the job on.
 */
export interface ServerJob<Given = unknown, Output = unknown> {
  readonly id: string;
  /** It can be repeated. Another input under the same id is a `conflict`. */
  readonly start: (input: Given, options?: CallerOption) => Promise<void>;
  /** Gives a wait its value, also before the wait or the job has begun. */
  readonly send: (name: string, value?: unknown, options?: CallerOption) => Promise<void>;
  /** Answers the agents' `pending` calls. */
  readonly resume: (answers: readonly SessionAnswer[], options?: CallerOption) => Promise<void>;
  /** After a failure, runs the steps that caused it again, and the abandoned steps that are named. */
  readonly retry: (options?: { readonly abandoned?: readonly string[] }) => Promise<void>;
  /** `undefined` if there is no such job. */
  readonly status: () => Promise<JobStatus<Output> | undefined>;
  /** The status, once the job has paused or ended. */
  readonly idle: () => Promise<JobStatus<Output> | undefined>;
  /** Sets the job going if it is due or dead, and asks for its next wake-up, which `timerScheduler()` forgets at a restart. */
  readonly recover: () => Promise<void>;
  /** False if there was nothing to end. */
  readonly cancel: () => Promise<boolean>;
  /** Cancels the job, and removes all that is stored of it. */
  readonly delete: () => Promise<void>;
}

/** The calling side: checks the arguments, and hands each call to `dispatch`. */
export function serverJob<Given, Output>(
  id: string,
  dispatch: (call: JobCall) => Promise<unknown>,
): ServerJob<Given, Output> {
  checkId(id);
  const call = async <T>(made: JobCall): Promise<T> => (await dispatch(asJson(made))) as T;
  return Object.freeze<ServerJob<Given, Output>>({
    id,
    start: async (input, options) => call({ type: "start", input, caller: callerOf(options) }),
    send: async (name, value, options) => call({ type: "send", name, value, caller: callerOf(options) }),
    async resume(given, options) {
      const reads: Promise<unknown>[] = [];
      const answers = copyAnswers(given, { allowAlways: true, reads }) as SessionAnswer[];
      await Promise.all(reads);
      return call({ type: "resume", answers, caller: callerOf(options) });
    },
    async retry(options = {}) {
      checkOptions("the options of retry()", options, { abandoned: aList });
      return call({ type: "retry", abandoned: options.abandoned });
    },
    status: () => call({ type: "status" }),
    idle: () => call({ type: "idle" }),
    recover: () => call({ type: "recover" }),
    cancel: () => call({ type: "cancel" }),
    delete: () => call({ type: "delete" }),
  });
}

function callerOf(options: CallerOption = {}): Json | undefined {
  checkOptions("the options", options, { caller: anything });
  return options.caller;
}

/** Checked here, since the way to a Durable Object would turn a `Map` into `{}` in silence. */
function asJson(call: JobCall): JobCall {
  try {
    return throughJson(call) as JobCall;
  } catch (error) {
    throw configError(`What ${call.type}() is given must be JSON, but ${messageOf(error)}`);
  }
}
