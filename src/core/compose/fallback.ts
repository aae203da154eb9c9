import { AgentError, configError, failureOf } from "../error.ts";
import { attempt, delegates, type Emit, membersOf } from "../run/attempt.ts";
import { aModel } from "../run/options.ts";
import { linkOf } from "../run/run.ts";
import { demandPrice } from "../run/usage.ts";
import type { Context } from "../types/context.ts";
import type { Model, ModelRequest, Reply } from "../types/model.ts";
import { assertValid } from "../util/check.ts";

/**
 * A model that moves to the next when one cannot serve. A run stays with the model that last served it, so it waits
 * for a dead one only once. If all fail, the run's `retries` apply to the whole list.
 */
export function fallback<App = unknown>(...given: readonly Model<App>[]): Model<App> {
  if (given.length === 0) throw configError("fallback() needs at least one model.");
  for (const model of given) assertValid("Each argument of fallback()", model, aModel);
  const models = (given as readonly Model[]).flatMap(membersOf);
  const serving = new WeakMap<Context, number>();

  async function generate(request: ModelRequest, emit: Emit): Promise<Reply> {
    // Now, and not on the day that the first model is down.
    for (const model of models) demandPrice(linkOf(request.context).run, model);
    const first = serving.get(request.context) ?? 0;
    const errors: AgentError[] = [];
    for (let tried = 0; tried < models.length; tried++) {
      const at = (first + tried) % models.length;
      const previous = errors.at(-1);
      if (previous) emit({ type: "retry", error: failureOf(previous), delayMs: 0 });
      try {
        const reply = await attempt({ ...request, model: models[at] as Model }, emit);
        if (reply.finish === "error")
          throw new AgentError("provider", `The reply of "${reply.model}" ended in an error.`);
        serving.set(request.context, at);
        return reply;
      } catch (error) {
        // A mistake in the program is not an outage, and another model would only hide it.
        if (request.signal.aborted || !(error instanceof AgentError) || /^(config|hook)$/.test(error.code)) throw error;
        errors.push(new AgentError(error.code, `"${models[at]?.id}": ${error.message}`, error));
      }
    }
    // The code is that of the error which the run can do something about, and the message has them all.
    const chosen = (errors.findLast(({ retryable }) => retryable) ??
      errors.find(({ code }) => code === "context-overflow") ??
      errors.at(-1)) as AgentError;
    throw new AgentError(chosen.code, errors.map(({ message }) => message).join("\n"), chosen);
  }

  const windows = models.flatMap(({ contextWindow }) => contextWindow ?? []);
  const contextWindow = windows.length > 0 ? Math.min(...windows) : undefined;
  return Object.freeze({ id: models.map(({ id }) => id).join(" | "), contextWindow, generate, [delegates]: models });
}
