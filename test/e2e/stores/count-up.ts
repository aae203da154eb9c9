import type { Store } from "../../../src/core/types/store.ts";

/** Lands `times` appends of two entries, each of which records its own position, against any other writers. */
export async function countUp(store: Store, id: string, times: number) {
  for (let landed = 0, at = 0; landed < times; ) {
    at += (await store.read(id, at)).length;
    if (await store.append(id, at, [{ at }, { at: at + 1 }])) landed++;
  }
}

export const counted = (appends: number) => Array.from({ length: appends * 2 }, (_, at) => ({ at }));
