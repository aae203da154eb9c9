export function newId(): string {
  // A page served over plain HTTP has no randomUUID.
  return crypto.randomUUID?.() ?? crypto.getRandomValues(new Uint16Array(7)).join("-");
}
