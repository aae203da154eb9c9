import { configError } from "../../core/error.ts";
import { assertValid, isString, type Rule } from "../../core/util/check.ts";
import { isList } from "../../core/util/json.ts";
import type { MapOptions } from "../types.ts";
import type { Replay } from "./replay.ts";

const CONCURRENCY = 8;
const aKey: Rule = ["a string that is not empty, or a number", (key) => (isString(key) ? !!key : Number.isFinite(key))];

export interface MapRequest<Item> extends MapOptions<Item> {
  readonly name: string;
  readonly items: Iterable<Item>;
  /** Does one item's work, with its names under `path`. */
  readonly each: (item: Item, path: string, index: number) => unknown;
}

interface Named<Item> {
  readonly item: Item;
  readonly index: number;
  readonly path: string;
}

interface Failure {
  readonly index: number;
  readonly error: unknown;
  /** The failed steps behind it. */
  readonly steps: readonly string[];
}

function* named<Item>(replay: Replay, { name, items, key }: MapRequest<Item>): Generator<Named<Item>> {
  let index = 0;
  for (const item of items) {
    const own = key ? key(item) : index;
    try {
      assertValid("Its key", own, aKey);
    } catch (error) {
      replay.fail(configError(`Item ${index} of ${JSON.stringify(name)} has no name. ${(error as Error).message}`));
    }
    const path = `${name}/${own}`;
    if (!replay.claim(path)) return;
    yield { item, index: index++, path };
  }
}

/**
 * An item that fails does not stop the others, so that a retry has only the failed ones left to do. The map then
 * rejects with the error of the first of them.
 */
export async function runMap<Item>(replay: Replay, request: MapRequest<Item>): Promise<unknown[]> {
  const { items, key, each, concurrency = CONCURRENCY } = request;
  // A list's keys are all checked before any item begins. Anything else is read only as fast as it is worked off.
  const queue = key && isList(items) ? [...named(replay, request)].values() : named(replay, request);
  const results: unknown[] = [];
  const failures: Failure[] = [];

  function take(): Named<Item> | undefined {
    replay.noteActivity();
    try {
      return replay.closed ? undefined : queue.next().value;
    } catch (error) {
      failures.push({ index: results.length, error, steps: [] });
      return undefined;
    }
  }

  async function work(first: Named<Item>): Promise<void> {
    for (let next: Named<Item> | undefined = first; next; next = take()) {
      const { item, path, index } = next;
      results.push(undefined);
      try {
        results[index] = await each(item, path, index);
      } catch (error) {
        failures.push({ index, error, steps: replay.causes.itemFailed(path, error) });
      }
    }
  }

  const workers: Promise<void>[] = [];
  for (let next = take(); next; next = workers.length < concurrency ? take() : undefined) workers.push(work(next));
  await Promise.all(workers);
  if (replay.closed) return new Promise(() => {});
  const [first] = failures.sort((a, b) => a.index - b.index);
  if (!first) return results;
  const failedSteps = failures.flatMap(({ steps }) => steps);
  replay.causes.mapFailed(first.error, failedSteps);
  throw first.error;
}
