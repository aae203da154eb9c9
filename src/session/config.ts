import type { Options } from "../core/run/options.ts";
import type { FileStore } from "../core/types/files.ts";
import type { Json } from "../core/types/messages.ts";
import type { CompactionOptions } from "./compaction/summary.ts";
import type { Coordinator } from "./coordinator/coordinator.ts";

/** A session's fixed facts. */
export interface SessionConfig {
  /** The agent's. */
  readonly options: Options;
  readonly coordinator: Coordinator;
  readonly id: string;
  readonly files?: FileStore;
  readonly pollMs: number;
  readonly compaction: CompactionOptions<never> | false;
  /** What makes two callers the same one. Default: their JSON. */
  readonly callerKey?: (caller: Json | undefined) => unknown;
}
