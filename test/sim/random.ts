export type Random = ReturnType<typeof seeded>;

/** A Weyl sequence through MurmurHash3's finaliser. The seed is mixed too, so that neighbours share no numbers. */
export function seeded(seed: number) {
  let state = mix(seed);
  const next = () => {
    state = (state + 0x9e3779b9) | 0;
    return (mix(state) >>> 0) / 2 ** 32;
  };
  /** Both ends are included. */
  const int = (low: number, high: number) => low + Math.floor(next() * (high - low + 1));
  return {
    next,
    int,
    chance: (rate: number) => next() < rate,
    pick: <T>(items: readonly T[]) => items[int(0, items.length - 1)] as T,
  };
}

function mix(value: number) {
  const once = Math.imul(value ^ (value >>> 16), 0x85ebca6b);
  const twice = Math.imul(once ^ (once >>> 13), 0xc2b2ae35);
  return twice ^ (twice >>> 16);
}
