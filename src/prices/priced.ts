import { AgentError, fallback, type Model, type Usage } from "../core/index.ts";
import { assertValid, checkOptions, type Rule, rules } from "../extension/index.ts";
import { assertKnownProvider, findListing, type Listing } from "./catalog.ts";

/** Says which entry of the price list a model is, where its `id` does not. */
export interface PricedOptions {
  /** Who serves the model, if not its maker: `"groq"`, `"openrouter"`, `"azure"`, … */
  readonly provider?: string;
  /** The model's name in the list, if its `id` is a deployment's name or an alias. */
  readonly model?: string;
}

/** What `aiSdkModel` and `fallback` add to a model. */
type Described<App> = Model<App> & { readonly provider?: unknown; readonly members?: readonly Model<App>[] };

const aModel: Rule = [
  "a model, such as anthropic(name, options) or aiSdkModel(model)",
  (value) => typeof (value as Model)?.generate === "function" && typeof (value as Model).id === "string",
];

/**
 * The model with its `price`, in US dollars, and its `contextWindow`, from the data of `@pydantic/genai-prices`.
 * Values that the model has already are kept, and one that is not in the data gets none. No request is made.
 *
 * @example
 * agent({ model: priced(anthropic("claude-sonnet-4-5", { apiKey })), budget: { cost: 0.5 } });
 */
export function priced<App = unknown>(model: Model<App>, options: PricedOptions = {}): Model<App> {
  assertValid("The argument of priced()", model, aModel);
  checkOptions("the options of priced()", options, { provider: rules.string, model: rules.string });
  if (options.provider !== undefined) assertKnownProvider(options.provider);
  const { members, provider } = model as Described<App>;
  if (members) {
    if (options.model)
      throw new AgentError("config", "A fallback has several names. Use priced() on each of its models.");
    return fallback(...members.map((member) => priced(member, options)));
  }

  const servedBy = options.provider ?? (typeof provider === "string" ? provider : undefined);
  const listing = findListing(options.model ?? model.id, servedBy);
  if (!listing) return model;
  return Object.freeze({
    ...model,
    id: model.id,
    price: model.price ?? listing.price,
    contextWindow: model.contextWindow ?? listing.contextWindow,
    generate: listing.price && !model.price ? withCosts(model, listing) : model.generate.bind(model),
  });
}

/** `price` is one rate, so each usage gets its own cost: the true rate depends on the prompt's size and the date. */
function withCosts<App>(model: Model<App>, listing: Listing): Model<App>["generate"] {
  function costed(usage: Usage, contextTokens?: number): Usage {
    const requests = contextTokens ? Math.ceil((usage.input + usage.output) / contextTokens) || 1 : 1;
    const cost = usage.cost ?? listing.cost(usage, requests);
    return cost === undefined ? usage : { ...usage, cost };
  }

  return async (request, emit) => {
    let reported: Usage | undefined;
    const reply = await model.generate(request, (piece) => {
      if (piece.type !== "usage") return emit(piece);
      reported = piece.usage;
      emit({ type: "usage", usage: costed(piece.usage) });
    });
    const usage = reply.usage ?? reported;
    return usage ? { ...reply, usage: costed(usage, reply.contextTokens) } : reply;
  };
}
