export function newId(): string {
  // A page served over plain HTTP has no randomUUID. Node's comes in twenty pieces, which any string method joins.
  return crypto.randomUUID?.().trim() ?? crypto.getRandomValues(new Uint16Array(7)).join("-");
}
