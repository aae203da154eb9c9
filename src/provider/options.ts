import { toAgentError } from "../core/error.ts";
import type { Context, Dynamic } from "../core/types/context.ts";
import type { Price } from "../core/types/model.ts";
import {
  aFunction,
  aList,
  anAmount,
  anObject,
  aPositive,
  aString,
  assertValid,
  checkOptions,
  isFunction,
  isString,
  orFunction,
  type Rules,
} from "../core/util/check.ts";
import { isObject, toJson } from "../core/util/json.ts";

/** The options that every HTTP adapter takes. */
export interface AdapterOptions<App = unknown> {
  /** A server of your own may need none. */
  readonly apiKey?: Dynamic<string | undefined, App>;
  /** Ends before `/chat/completions`, `/responses`, `/messages` or `/models/…`. A query is kept. */
  readonly baseURL?: string;
  readonly fetch?: (url: string, init: RequestInit) => Promise<Response>;
  readonly headers?: Dynamic<Readonly<Record<string, string>>, App>;
  /** The provider's own fields, merged into each request's body. `undefined` takes a field out. */
  readonly body?: Dynamic<Readonly<Record<string, unknown>>, App>;
  /** Tools that the provider runs itself, in its own format. */
  readonly providerTools?: readonly object[];
  readonly price?: Price;
  readonly contextWindow?: number;
}

/** An adapter's options for one request, with values in place of the functions of the context. */
export interface ResolvedOptions extends Pick<AdapterOptions, "baseURL" | "fetch"> {
  readonly body?: object;
  readonly apiKey?: string;
  readonly headers?: object;
}

const commonRules: Rules = {
  apiKey: orFunction(aString),
  baseURL: [
    "a URL that starts with http://, https:// or /",
    (value) => /^\s*(https?:\/\/[^\s/@]+|(?=\/))(\/|\s*$)/.test(String(value)),
  ],
  fetch: aFunction,
  // The entries of a `Headers` would be lost in silence.
  headers: orFunction(["a plain object", (value) => isObject(value) && !(Symbol.iterator in value)]),
  body: orFunction(anObject),
  providerTools: aList,
  price: anObject,
  contextWindow: aPositive,
};

const priceRules: Rules = { input: anAmount, output: anAmount, cachedInput: anAmount, cacheWrite: anAmount };

/**
 * Checks a model's name and options, and gives a copy that later changes to the original do not reach. An unknown or
 * invalid option is a `config` error. `ownRules` names the options that this adapter adds to the common ones.
 *
 * @example
 * const options = adapterOptions(name, given, { region: rules.string });
 */
export function adapterOptions<Options extends Omit<AdapterOptions<never>, "price"> & { readonly price?: object }>(
  name: string,
  given: Options,
  ownRules?: Rules,
): Options {
  assertValid("The model's name", name, ['a string, such as "gpt-5"', (value) => isString(value) && value !== ""]);
  checkOptions("the adapter's options", given, { ...commonRules, ...ownRules });
  const { body, headers, providerTools, price } = given;
  if (price && !ownRules?.price) checkOptions("price", price, priceRules, ["input", "output"]);
  // `toJson` leaves out the options that are functions, so those stay as they were given.
  return { ...given, ...toJson({ headers, providerTools, price }), body: merge({}, body) };
}

/** Calls the options that are functions of the context. */
export async function resolveOptions(options: object, context: Context): Promise<ResolvedOptions> {
  let resolved = options as Record<string, unknown>;
  try {
    for (const key of ["body", "apiKey", "headers"]) {
      const option = resolved[key];
      if (isFunction(option)) resolved = { ...resolved, [key]: await option(context as never) };
    }
  } catch (error) {
    throw toAgentError(error, "hook", "An adapter's option");
  }
  return resolved;
}

/** A deep merge of plain objects. Any other value replaces what was there. */
export function merge(base: unknown, added: unknown): unknown {
  if (!isObject(added)) return added;
  const merged: Record<string, unknown> = { ...(isObject(base) && base) };
  for (const key of Object.keys(added)) merged[key] = merge(merged[key], added[key]);
  return merged;
}

/** A request's body as JSON, with the user's `body` option merged in. */
export function serializeBody(fields: object, { body }: ResolvedOptions): string {
  return JSON.stringify(body ? toJson(merge(fields, body)) : fields);
}
