import { assertValid, rules, toAgentError } from "../../extension/index.ts";
import { AgentError, type Model, type ModelRequest, type Piece, type Reply } from "../index.ts";

type Emit = (piece: Piece) => void;

/**
 * A model that moves to the next when one cannot serve. A run stays with the model that last served it, so it waits
 * for a dead one only once. If all fail, the run's `retries` apply to the whole list.
 *
 * @example
 * const model = fallback(anthropic("claude-sonnet-5", { apiKey }), openaiResponses("gpt-5", { apiKey: otherKey }));
 */
export function fallback<App = unknown>(...given: readonly Model<App>[]): Model<App> {
  if (given.length === 0) throw new AgentError("config", "fallback() needs at least one model.");
  for (const model of given) assertValid("Each argument of fallback()", model, rules.model);
  const members = Object.freeze([...given]) as readonly Model[];

  async function generate(request: ModelRequest, emit: Emit): Promise<Reply> {
    const lastServed = request.context?.scope?.state(members, () => ({ index: 0 })) ?? { index: 0 };
    const first = lastServed.index;
    const errors: AgentError[] = [];
    for (let tried = 0; tried < members.length; tried++) {
      const index = (first + tried) % members.length;
      const model = members[index] as Model;
      try {
        const reply = await askOnce({ ...request, model }, emit);
        if (reply.finish === "error")
          throw new AgentError("provider", `The reply of "${reply.model}" ended in an error.`);
        lastServed.index = index;
        return reply;
      } catch (thrown) {
        if (request.signal?.aborted) throw thrown;
        const error = toAgentError(thrown, "provider", `The model "${model.id}"`);
        // A mistake in the program or a safety refusal is not an outage, and another model would only hide it.
        if (error.code === "config" || error.code === "hook" || error.refused) throw error;
        const { code } = error;
        const message = `"${model.id}": ${error.message}`;
        errors.push(new AgentError(code, message, error));
        if (errors.length < members.length)
          emit({ type: "retry", error: { code, message }, delayMs: 0, model: model.id });
      }
    }
    throw combined(errors);
  }

  const windows = members.flatMap(({ contextWindow }) => contextWindow ?? []);
  const contextWindow = windows.length > 0 ? Math.min(...windows) : undefined;
  return Object.freeze({ id: members.map(({ id }) => id).join(" | "), contextWindow, generate, members });
}

/** Through the run, if there is one, which times and counts each request. */
async function askOnce(request: ModelRequest, emit: Emit): Promise<Reply> {
  const scope = request.context?.scope;
  if (scope) return scope.callModel(request, { emit, retries: 0 });
  const model = request.model as Model;
  return { model: model.id, ...(await model.generate(request, emit)) };
}

/** The code is that of the error which the run can do something about, and the message has them all. */
function combined(errors: readonly AgentError[]): AgentError {
  const chosen = (errors.findLast(({ retryable }) => retryable) ??
    errors.find(({ code }) => code === "context-overflow") ??
    errors.at(-1)) as AgentError;
  return new AgentError(chosen.code, errors.map(({ message }) => message).join("\n"), chosen);
}
