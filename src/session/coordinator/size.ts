const OBJECT_BYTES = 32;
const FIELD_BYTES = 8;
const STRING_BYTES = 16;
/** Engines keep a string in one byte a character unless it has one of these. Short strings are not worth a look. */
const WIDE_CHARACTER = /[\u0100-\uffff]/;
const SHORT = 64;

/** About how many bytes of memory a JSON value takes. */
export function sizeOf(value: unknown): number {
  if (typeof value === "string") {
    return STRING_BYTES + value.length * (value.length > SHORT && WIDE_CHARACTER.test(value) ? 2 : 1);
  }
  if (typeof value !== "object" || value === null) return 0;
  let size = OBJECT_BYTES;
  if (Array.isArray(value)) for (const item of value) size += FIELD_BYTES + sizeOf(item);
  else for (const key in value) size += FIELD_BYTES + sizeOf((value as Record<string, unknown>)[key]);
  return size;
}
