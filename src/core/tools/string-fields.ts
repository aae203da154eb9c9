import type { Schema } from "../types/tools.ts";
import { isString } from "../util/check.ts";
import { isObject } from "../util/json.ts";

/**
 * The schema of an object of required strings, from each one's description. An extension whose tools take no more
 * than that adds no validator to its users' bundles.
 */
export function stringFields<Key extends string>(descriptions: Record<Key, string>): Schema<Record<Key, string>> {
  const required = Object.keys(descriptions) as Key[];
  const properties = Object.fromEntries(
    required.map((key) => [key, { type: "string", description: descriptions[key] }]),
  );
  return {
    "~standard": {
      jsonSchema: { input: () => ({ type: "object", properties, required, additionalProperties: false }) },
      validate(value) {
        const missing = required.filter((key) => !isObject(value) || !isString(value[key]));
        if (missing.length > 0)
          return { issues: missing.map((key) => ({ path: [key], message: "expected a string" })) };
        return { value: value as Record<Key, string> };
      },
    },
  };
}
