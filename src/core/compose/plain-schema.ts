import type { Schema } from "../types/tools.ts";
import { isString } from "../util/check.ts";
import { isObject } from "../util/json.ts";

/** An object of required strings: all that isolane's own tools take, without the bytes of a validator. */
export function plainSchema<Key extends string>(properties: Record<Key, object>): Schema<Record<Key, string>> {
  const required = Object.keys(properties);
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
