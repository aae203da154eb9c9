import { checkId, checkPage, type Page } from "./arguments.ts";

/**
 * Engines differ on NUL, lone surrogates and the order of what is not ASCII, so ids are stored as printable ASCII.
 * `!` sorts below every plain character and `~` above, which keeps both the ids' order and their prefixes.
 */
function encode(text: string): string {
  return text.replace(/[^"-}]/g, (unit) => {
    const hex = unit.charCodeAt(0).toString(16);
    return unit < '"' ? `!${hex.padStart(2, "0")}` : `~${hex.padStart(4, "0")}`;
  });
}

export function keyOf(id: string): string {
  checkId(id);
  return encode(id);
}

export function idOf(key: string): string {
  return key.replace(/!..|~..../g, (code) => String.fromCharCode(Number.parseInt(code.slice(1), 16)));
}

/** The keys of a page run from `low` to just before `high`. No key holds a space or DEL, so these lie between keys. */
export function keyRange(page: Page | undefined) {
  const { prefix, after, limit } = checkPage(page);
  return { low: after < prefix ? encode(prefix) : `${encode(after)} `, high: `${encode(prefix)}\x7f`, limit };
}
