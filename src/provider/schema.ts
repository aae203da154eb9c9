import { type AgentError, configError } from "../core/error.ts";
import type { Json, JsonObject } from "../core/types/messages.ts";

// What the adapters share in fitting a JSON Schema to a provider's dialect.

export type Schema = Readonly<Record<string, Json | undefined>>;

export const unfit = (provider: string, path: string, remedy: string): AgentError =>
  configError(`${provider} cannot take the schema at ${path}. ${remedy}.`);

/** The keywords that a dialect has, and the others told in the description. The answer is validated against them all. */
export function narrowed(schema: Schema, known: (key: string) => boolean): Record<string, Json | undefined> {
  const entries = Object.entries(schema).filter(([, value]) => value !== undefined);
  const kept = Object.fromEntries(entries.filter(([key]) => known(key)));
  const told = entries.filter(([key]) => !known(key) && !/^(\$|definitions)/.test(key));
  if (told.length > 0)
    kept.description = `${kept.description ?? ""} ${JSON.stringify(Object.fromEntries(told))}`.trim();
  return kept;
}

export const mapValues = (object: Json, change: (value: Schema, key: string) => Schema): JsonObject =>
  Object.fromEntries(Object.entries(object as object).map(([key, value]) => [key, change(value, key) as JsonObject]));

export const askForJson = (schema: JsonObject): string =>
  `Give your final answer as JSON alone, fitting this schema: ${JSON.stringify(schema)}`;
