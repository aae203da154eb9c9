const alphabet = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";

/** Letters and digits that depend on all of `text`. It tells mistakes apart and is no defence against forgery. */
export function hash(text: string, length = 24): string {
  let low = 0x811c9dc5;
  let high = 0x9e3779b9;
  const mix = (value: number): void => {
    low = Math.imul(low ^ value, 0x01000193);
    high = Math.imul(high ^ (high >>> 15) ^ low, 0x85ebca6b);
  };
  for (let index = 0; index < text.length; index++) mix(text.charCodeAt(index));
  return Array.from({ length }, (_, index) => {
    mix(index);
    return alphabet[(high >>> 8) % alphabet.length];
  }).join("");
}

/** A token that carries its own proof, so that any fake can check it without having issued it. */
export const seal = (kind: string, payload: string): string => payload + hash(kind + payload);

/** The payload of a token sealed for `kind`, or `undefined` if it is foreign or was edited. */
export function unseal(kind: string, token: unknown): string | undefined {
  if (typeof token !== "string") return undefined;
  const payload = token.slice(0, -24);
  return seal(kind, payload) === token ? payload : undefined;
}
