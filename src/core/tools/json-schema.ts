import { type OutputUnit, type SchemaDraft, Validator } from "@cfworker/json-schema";
import { configError, messageOf } from "../error.ts";
import type { Issue, Schema } from "../types/tools.ts";
import { anObject, assertValid } from "../util/check.ts";
import { isObject, toJson } from "../util/json.ts";
import { aSchema } from "./schema.ts";

/**
 * Makes a plain JSON Schema usable wherever a schema is wanted. No code is generated. With `validator`, a schema that
 * cannot describe itself does the checking and gives the type.
 *
 * @example
 * const input = jsonSchema<{ city: string }>({
 *   type: "object",
 *   properties: { city: { type: "string" } },
 *   required: ["city"],
 * });
 */
export function jsonSchema<T = Record<string, unknown>>(plain: object, validator?: Schema<T>): Schema<T> {
  assertValid("The argument of jsonSchema()", plain, anObject);
  if (validator) assertValid("The second argument of jsonSchema()", validator, aSchema);
  const own = toJson(plain);
  const validate = validator ? (value: unknown) => validator["~standard"].validate(value) : compile<T>(toJson(own));
  const standard = { version: 1, vendor: "isolane", validate, jsonSchema: { input: () => own, output: () => own } };
  return Object.freeze({ "~standard": Object.freeze(standard) });
}

function compile<T>(schema: Record<string, unknown>): Schema<T>["~standard"]["validate"] {
  let validator: Validator;
  try {
    validator = new Validator(schema, draftOf(String(schema.$schema)), false);
  } catch (error) {
    throw configError(`jsonSchema() cannot read this schema: ${messageOf(error)}`);
  }
  return (value) => {
    const { valid, errors } = validator.validate(withoutPrototypes(value));
    return valid ? { value: value as T } : { issues: issuesOf(errors) };
  };
}

function draftOf(uri: string): SchemaDraft {
  if (uri.includes("draft-04")) return "4";
  return /draft-0[67]/.test(uri) ? "7" : "2020-12";
}

/** The validator looks keys up with `in`, and would find a "constructor" in every object. */
function withoutPrototypes(value: unknown): unknown {
  if (Array.isArray(value)) return value.map(withoutPrototypes);
  if (!isObject(value)) return value;
  const bare = Object.create(null);
  for (const [key, field] of Object.entries(value)) bare[key] = withoutPrototypes(field);
  return bare;
}

/** The validator also reports each parent of a fault, which would crowd out the faults themselves. */
function issuesOf(errors: readonly OutputUnit[]): Issue[] {
  const leaves = errors.filter((unit, at) => !errors[at + 1]?.keywordLocation.startsWith(`${unit.keywordLocation}/`));
  return leaves.map((unit) => ({ message: unit.error, path: decodeURI(unit.instanceLocation).split("/").slice(1) }));
}
