export { compaction } from "./compaction/middleware.ts";
export type { CompactionOptions } from "./compaction/summary.ts";
export * from "./files/exports.ts";
export type { RunSummary } from "./runs.ts";
export type { Scheduler } from "./scheduler/scheduler.ts";
export { timerScheduler } from "./scheduler/timers.ts";
export { type Session, type SessionAnswer, type SessionOptions, type StoredSession, session } from "./session.ts";
export * from "./stores/exports.ts";
