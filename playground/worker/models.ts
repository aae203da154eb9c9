import type { Model } from "isolane";
import { DEMO, PROVIDERS, type Provider } from "../agent/catalog.ts";
import { demoModel } from "../agent/demo.ts";
import { type Account, modelOf } from "../agent/providers.ts";
import type { Env } from "./env.ts";
import { priceIn } from "./settings.ts";

/** The providers that have a key, or a server of their own. */
export function accountsIn(env: Env): Account[] {
  const vars: Env = { OPENAI_MODEL: env.MODEL, ...env };
  return (Object.keys(PROVIDERS) as Provider[])
    .map((provider) => {
      const prefix = provider.toUpperCase() as Uppercase<Provider>;
      return {
        provider,
        model: vars[`${prefix}_MODEL`] || PROVIDERS[provider].model,
        apiKey: vars[`${prefix}_API_KEY`],
        baseURL: vars[`${prefix}_BASE_URL`],
        price: priceIn(env, provider === "openai" && !env.OPENAI_PRICE ? "PRICE" : `${prefix}_PRICE`),
      };
    })
    .filter(({ apiKey, baseURL }) => apiKey || baseURL);
}

/** For the picker. The first is the default. */
export function choicesIn(env: Env): { id: string; label: string }[] {
  return [...accountsIn(env).map(({ provider, model }) => ({ id: provider, label: model })), DEMO];
}

export function chosenModel(env: Env, id: string | undefined): Model {
  const account = accountsIn(env).find(({ provider }) => provider === id);
  return account ? modelOf(account) : demoModel;
}
