// What every engine's steps do. Each engine exports `loop`, `fanOut` and `resume`, which prepare a workload of `count`
// steps and give the function that is timed. That gives the workflow's result.

export const CONCURRENCY = 8;

export const tally = { steps: 0, bytes: 0, countsBytes: false };

/** One step's work: 1 KB that no other step gives. */
export function work(index) {
  tally.steps++;
  return String(index).padEnd(1000, " lorem ipsum");
}

export const indices = (count) => Array.from({ length: count }, (_, index) => index);

/** In a run that counts bytes, adds up the JSON that these methods of a store are given. */
export function countWrites(store, methods, payloadOf = (...args) => args) {
  if (!tally.countsBytes) return store;
  for (const name of methods) {
    const write = store[name].bind(store);
    store[name] = (...args) => {
      tally.bytes += Buffer.byteLength(JSON.stringify(payloadOf(...args)));
      return write(...args);
    };
  }
  return store;
}
