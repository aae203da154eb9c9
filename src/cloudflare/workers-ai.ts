import { AgentError, type Context, type Model } from "../core/index.ts";
import { assertValid, checkOptions, type Dynamic, type Rule, rules } from "../extension/index.ts";
import { type OpenAIOptions, openaiChat } from "../openai/index.ts";
import { errorResponse, toChatResponse } from "./workers-ai-reply.ts";
import { toInputs } from "./workers-ai-request.ts";

/** What isolane uses of a Worker's `AI` binding. */
interface AiBinding {
  run(model: never, inputs: never, options?: never): Promise<unknown>;
}

/** The options of `workersAi`. */
export interface WorkersAiOptions<App = unknown>
  extends Pick<OpenAIOptions<App>, "body" | "headers" | "price" | "contextWindow"> {
  /** `env.AI`, or a function of the context that gives it. */
  readonly binding: Dynamic<AiBinding, App>;
  /** Sends each request through this AI Gateway. It goes to the binding as it is. */
  readonly gateway?: { readonly id: string; readonly [option: string]: unknown };
}

const aBinding: Rule = [
  'a Workers AI binding, such as env.AI after [ai] binding = "AI" in wrangler.toml',
  (value) => typeof (value as AiBinding | undefined)?.run === "function",
];

/**
 * A model on Workers AI, through a Worker's `AI` binding. It needs no key.
 *
 * @example
 * const model = workersAi<Env>("@cf/openai/gpt-oss-120b", { binding: ({ app }) => app.AI });
 */
export function workersAi<App = unknown>(name: string, options: WorkersAiOptions<App>): Model<App> {
  const { anything, object } = rules;
  const known = { body: anything, headers: anything, price: anything, contextWindow: anything, gateway: object };
  checkOptions("the options of workersAi()", options, { binding: rules.orFunction(aBinding), ...known }, ["binding"]);
  const { binding, gateway, ...shared } = options;
  if (gateway) assertValid("gateway.id", gateway.id, rules.string);

  // Workers AI speaks a dialect of Chat Completions, so that adapter does the work, with the binding as its `fetch`.
  // It hands `fetch` no context, so a request's binding is found by the request's signal.
  const bindings = new WeakMap<AbortSignal, AiBinding>();
  const chat = openaiChat<App>(name, {
    ...shared,
    server: "workers-ai",
    baseURL: "https://workers-ai",
    fetch: (_url, init) => run(bindings.get(init.signal as AbortSignal) as AiBinding, name, gateway, init),
  });
  return Object.freeze({
    ...chat,
    async generate(request, emit) {
      bindings.set(request.signal, await resolveBinding(binding, request.context));
      return chat.generate(request, emit);
    },
  } satisfies Model<App>);
}

async function resolveBinding<App>(given: Dynamic<AiBinding, App>, ctx: Context<App>): Promise<AiBinding> {
  let binding: AiBinding;
  try {
    binding = typeof given === "function" ? await given(ctx) : given;
  } catch (cause) {
    throw new AgentError("hook", `The binding function of workersAi() failed: ${cause}`, { cause });
  }
  assertValid("What the binding function of workersAi() gives", binding, aBinding);
  return binding;
}

/** Sends a Chat Completions request through the binding, and gives the reply as that API would. */
async function run(
  binding: AiBinding,
  name: string,
  gateway: object | undefined,
  init: RequestInit,
): Promise<Response> {
  const inputs = toInputs(init.body as string);
  const { "content-type": _, ...extraHeaders } = init.headers as Record<string, string>;
  // Not `returnRawResponse`: the binding keeps its options in a field, so a concurrent call would get it too.
  const options = { signal: init.signal, extraHeaders, ...(gateway && { gateway }) };
  try {
    return toChatResponse(await binding.run(name as never, inputs as never, options as never), inputs.max_tokens);
  } catch (error) {
    return errorResponse(error);
  }
}
