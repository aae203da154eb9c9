import { MemorySaver } from "@langchain/langgraph";
import { CONCURRENCY, countWrites } from "./work.mjs";

/** The first argument of a write is the run's config, which is not stored. */
export const newCheckpointer = () =>
  countWrites(new MemorySaver(), ["put", "putWrites"], (_config, ...stored) => stored);

/** "sync" stores each step before the next begins, as isolane does. */
export const config = {
  configurable: { thread_id: "job" },
  recursionLimit: 100_000,
  maxConcurrency: CONCURRENCY,
  durability: "sync",
};
