import { configError } from "../core/error.ts";
import type { RunFiles } from "../core/run/files.ts";
import { resolvedOptionsOf } from "../core/run/options.ts";
import { startRun } from "../core/run/start.ts";
import type { Agent, Middleware, OptionsArgument, RunOptions } from "../core/types/agent.ts";
import type { Event } from "../core/types/events.ts";
import type { Input } from "../core/types/messages.ts";
import type { ModelRequest } from "../core/types/model.ts";
import { isObject } from "../core/util/json.ts";

/** A model request as plain data. */
export interface Preview extends Pick<ModelRequest, "instructions" | "messages" | "tools" | "settings" | "output"> {
  /** The model's id. */
  readonly model: string;
}

/** Every request of a run and its children passes through `generate`, a middleware's own included. */
const refuseRequests: RunFiles = {
  generate: (_run, { model }) =>
    Promise.reject(
      configError(`A middleware asks "${model.id}" before the first request, and preview() calls no model.`),
    ),
  read: () => Promise.resolve(undefined),
};

/**
 * The first request of a run, as the model would get it after every middleware. It calls no model and runs no tool.
 * The options are those of `agent.run`.
 *
 * @example
 * const { instructions, tools } = await preview(assistant, "Refund my order", { app: { plan: "free" } });
 * expect(tools.map(({ name }) => name)).not.toContain("refund");
 */
export async function preview<App, Output>(
  agent: Agent<App, Output>,
  input: Input,
  ...[options]: OptionsArgument<App, RunOptions<App, Output>>
): Promise<Preview> {
  const base = resolvedOptionsOf(agent, "The first argument of preview()");
  if (isObject(input) && "answers" in input)
    throw configError("preview() takes an input, not answers, which would run their tools.");
  let request: ModelRequest | undefined;
  let stepBegan = false;

  const innermost: Middleware = {
    model(given) {
      request ??= given;
      run.abort();
      throw given.context.signal.reason;
    },
  };
  // A hook such as a cache may reply by itself, and the calls in its reply must not run.
  function observe(event: Event): void {
    if (event.type === "step") stepBegan = true;
    else if (event.type === "message" && stepBegan) run.abort();
  }
  const run = startRun(base, input, options as RunOptions, { innermost, observe, files: refuseRequests });
  // A middleware may throw because the run was stopped, which is of no interest once the request is here.
  const result = await run.result.catch((error) => {
    if (!request) throw error;
  });
  if (!request) {
    options?.signal?.throwIfAborted();
    const answered = stepBegan || result?.status === "completed";
    const why = answered ? "a middleware replied by itself" : `it ended as "${result?.status}"`;
    throw configError(`There is nothing to preview: the run asks no model, since ${why}.`);
  }
  const { model, instructions, messages, tools, settings, output } = request;
  return { model: model.id, instructions, messages, tools, settings, output };
}
