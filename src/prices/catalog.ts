import { calcPrice, findProvider, type ModelPrice } from "@pydantic/genai-prices";
import { AgentError, type Price, type Usage } from "../core/index.ts";

/** What the price package knows of one model. */
export interface Listing {
  /** For a short prompt. Absent if the package lists the model without a price for its tokens. */
  readonly price: Price | undefined;
  readonly contextWindow: number | undefined;
  /** The cost of `usage` now, spread evenly over `requests`, since a price may rise with one request's size. */
  cost(usage: Usage, requests: number): number | undefined;
}

/** The AI SDK's names for providers, where the price package knows them by another. */
const providerAliases = new Map([
  ["togetherai", "together"],
  ["workersai", "cloudflare"],
]);

/** The price package's id for a provider. An AI SDK package adds its API to its name, as in `azure.responses`. */
export function providerIdOf(name: string): string | undefined {
  const [company = name] = name.split(".");
  return findProvider({ providerId: providerAliases.get(company) ?? company })?.id;
}

export function assertKnownProvider(name: string): void {
  if (providerIdOf(name)) return;
  const examples = "openai, anthropic, google, aws, azure, groq or openrouter";
  throw new AgentError("config", `@pydantic/genai-prices has no provider "${name}". Use an id such as ${examples}.`);
}

/** With no `provider`, the model is taken to be served by its maker. */
export function findListing(model: string, provider: string | undefined): Listing | undefined {
  const providerId = provider && providerIdOf(provider);
  // Neither an unknown provider nor Ollama, which names its models as in `deepseek-r1:7b`, has the maker's prices.
  if (provider ? !providerId : /^(?!ft:).*:/.test(model)) return undefined;
  const name = model.replace(/^models\//, "");
  const found = calcPrice({}, name, { providerId });
  if (!found) return undefined;
  return {
    price: basePrice(found.model_price),
    contextWindow: found.model.context_window,
    cost(usage, requests) {
      const cacheRead = Math.min(usage.cachedInput ?? 0, usage.input);
      // The package throws if the parts exceed their whole, which a server's counts may.
      const counts = {
        input_tokens: usage.input,
        cache_read_tokens: cacheRead,
        cache_write_tokens: Math.min(usage.cacheWrite ?? 0, usage.input - cacheRead),
        output_tokens: usage.output,
      };
      if (!Object.values(counts).every((count) => Number.isFinite(count) && count >= 0)) return undefined;
      const each = Object.fromEntries(Object.entries(counts).map(([key, count]) => [key, count / requests]));
      const one = calcPrice(each, name, { providerId });
      return one ? one.total_price * requests : undefined;
    },
  };
}

function basePrice(prices: ModelPrice): Price | undefined {
  const [input, output, cachedInput, cacheWrite] = ["input", "output", "cache_read", "cache_write"].map((kind) => {
    const price = prices[`${kind}_mtok`];
    return typeof price === "object" ? price.base : price;
  });
  if (input === undefined || output === undefined) return undefined;
  return Object.freeze({
    input,
    output,
    ...(cachedInput !== undefined && { cachedInput }),
    ...(cacheWrite !== undefined && { cacheWrite }),
  });
}
