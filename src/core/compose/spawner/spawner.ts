import type { Tool } from "../../index.ts";
import { type ManagingTools, managingTools } from "./manage.ts";
import { readOptions, type SpawnerOptions, type SpawnInput } from "./options.ts";
import { spawnTool } from "./spawn.ts";

/** With `background: false` there is only `spawn_worker`. */
type SpawnerTools<App> = { readonly spawn_worker: Tool<SpawnInput, App> } & Partial<ManagingTools>;

/**
 * Tools with which the model starts workers, and lists, reads, steers and stops those in the background. It picks each
 * worker's instructions, tools and model from the lists given here, or names one of `agents`.
 *
 * @example
 * const workers = spawner({ tools: { search, readPage }, models: { fast, strong }, agents: { reviewer } });
 * const lead = agent({ model: strong, tools: { ...workers } });
 */
export function spawner<App = unknown>(options: SpawnerOptions<App> = {}): SpawnerTools<App> {
  const config = readOptions(options as SpawnerOptions);
  const spawn_worker = spawnTool(config);
  return Object.freeze({ spawn_worker, ...(config.background !== false && managingTools(spawn_worker)) });
}
