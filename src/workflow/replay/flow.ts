import { type AgentError, configError, messageOf } from "../../core/error.ts";
import { agentRules } from "../../core/run/options.ts";
import { aSchema } from "../../core/tools/schema.ts";
import type { Agent, Middleware } from "../../core/types/agent.ts";
import { noop } from "../../core/util/abort.ts";
import {
  aBoolean,
  aCount,
  aFunction,
  anAmount,
  anything,
  aPositive,
  assertValid,
  checkOptions,
  isFunction,
  type Rule,
  type Rules,
} from "../../core/util/check.ts";
import type { AnyWorkflow, JobConfig } from "../config.ts";
import type { BeginEntry } from "../log/entries.ts";
import type { Flow } from "../types.ts";
import { type Checked, check, restore, throughJson } from "../values.ts";
import { aName, aWorkflow } from "../workflow.ts";
import { runMap } from "./map.ts";
import type { Replay, Request } from "./replay.ts";

const stepRules: Rules = {
  idempotent: aBoolean,
  retries: /* @__PURE__ */ aCount(0),
  retryDelayMs: anAmount,
  timeoutMs: aPositive,
};
/** A length that is computed from the clock is below 0 once its time has passed, as in a later replay. */
const aTimeout: Rule = ["a number of milliseconds", (ms) => typeof ms === "number" && !Number.isNaN(ms)];
const finishedStepRules: Rules = { ...stepRules, timeoutMs: aTimeout };
const waitRules: Rules = { schema: aSchema, timeoutMs: aTimeout, data: anything };
const mapRules: Rules = { concurrency: /* @__PURE__ */ aCount(1), key: aFunction };
const anAgent: Rule = ["an agent", (value) => isFunction((value as Agent | undefined)?.resume)];
const someItems: Rule = [
  "an array or another iterable",
  (value) => typeof value === "object" && Symbol.iterator in Object(value),
];
const aDuration: Rule = ["a number of milliseconds", Number.isFinite];

/** What the flows of one workflow share in one pass. */
interface Pass {
  readonly replay: Replay;
  readonly id: string;
  readonly app: unknown;
  /** Of the workflow that the flow belongs to and of those around it, for each agent step. */
  readonly middleware: readonly Middleware[];
}

/** Calls the workflow's function. How that ends becomes the replay's conclusion. */
export function startWorkflow(replay: Replay, { workflow, id }: JobConfig, begin: BeginEntry, app: unknown): void {
  runWorkflow({ replay, id, app, middleware: [] }, workflow, "", restore(workflow.input, begin.input, begin)).then(
    (returned) => replay.conclude({ returned }),
    (thrown) => replay.conclude({ thrown }),
  );
}

async function runWorkflow(pass: Pass, workflow: AnyWorkflow, path: string, input: Promise<Checked>): Promise<unknown> {
  const checked = await pass.replay.hold(input);
  if (checked.problem !== undefined) {
    throw configError(`The input of ${path ? JSON.stringify(path) : "the job"} is not valid: ${checked.problem}`);
  }
  const middleware = [...new Set([...pass.middleware, ...(workflow.middleware ?? [])])] as Middleware[];
  const flow = createFlow({ ...pass, middleware }, path && `${path}/`);
  try {
    return await workflow.run(checked.value as never, flow as Flow<never>);
  } finally {
    pass.replay.noteActivity();
  }
}

/** Its methods need no `this`, so a workflow may take them apart. */
function createFlow(pass: Pass, prefix: string): Flow {
  const { replay, id, app } = pass;

  /** A wrong argument fails the job. `begin` gets the whole path. */
  function call<T>(method: string, name: string, begin: (path: string) => Promise<unknown>): Promise<T> {
    try {
      assertValid("The name", name, aName);
      return begin(prefix + name) as Promise<T>;
    } catch (error) {
      const where = `flow.${method}(${typeof name === "string" ? JSON.stringify(prefix + name) : ""})`;
      replay.fail(configError(`In ${where}: ${messageOf(error as AgentError)}`));
      return new Promise(noop);
    }
  }

  function nested(path: string, begin: () => Promise<unknown>): Promise<unknown> {
    const promise = replay.claim(path) ? begin() : new Promise(noop);
    promise.catch(noop);
    return promise;
  }

  return {
    id,
    app,
    step: (name, work, options = {}) =>
      call("step", name, (path) => {
        assertValid("The work", work, aFunction);
        checkOptions("the options", options, replay.hasOutcome(path) ? finishedStepRules : stepRules);
        return replay.ask({ type: "step", name: path, work, options });
      }),
    agent: (name, agent, input, options = {}) =>
      call("agent", name, (path) => {
        assertValid("The second argument", agent, anAgent);
        checkOptions("the options", options, { ...agentRules, app: anything });
        // A loop may add to its list of messages while the step's start is being stored.
        const given = Array.isArray(input) ? [...input] : input;
        const middleware = [...pass.middleware, ...(options.middleware ?? [])];
        const request = { type: "agent", name: path, agent, input: given, options: { ...options, middleware } };
        return replay.ask(request as Request);
      }),
    wait: (name, options = {}) =>
      call("wait", name, (path) => {
        checkOptions("the options", options, waitRules);
        const { schema, timeoutMs, data } = options;
        return replay.ask({ type: "wait", name: path, schema, ms: timeoutMs, data: throughJson(data) });
      }),
    sleep: (name, ms) =>
      call("sleep", name, (path) => {
        assertValid("The length", ms, aDuration);
        return replay.ask({ type: "sleep", name: path, ms });
      }),
    map: (name, items, each, options = {}) =>
      call("map", name, (path) => {
        assertValid("The items", items, someItems);
        assertValid("The third argument", each, aFunction);
        checkOptions("the options", options, mapRules);
        return nested(path, () =>
          runMap(replay, {
            ...options,
            name: path,
            items,
            each: (item, itemPath, index) => each(item, createFlow(pass, `${itemPath}/`), index),
          }),
        );
      }),
    child: (name, workflow, input) =>
      call("child", name, (path) => {
        assertValid("The second argument", workflow, aWorkflow);
        return nested(path, () => runWorkflow(pass, workflow as AnyWorkflow, path, check(workflow.input, input)));
      }),
  };
}
