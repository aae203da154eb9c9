import { type StartedRun, startRun } from "../core/run/start.ts";
import type { RunOptions } from "../core/types/agent.ts";
import type { Event } from "../core/types/events.ts";
import { newId } from "../core/util/id.ts";
import { compactingMiddleware } from "./compaction/middleware.ts";
import type { SessionConfig } from "./config.ts";
import { runFiles } from "./files/run-files.ts";
import { type JournalOptions, SessionJournal } from "./journal/session-journal.ts";

export interface SessionRunOptions extends Partial<JournalOptions> {
  readonly observe?: (event: Event) => void;
}

/** An ordinary run, with a journal that keeps it in the session's log. `input` is not used with `goOn`. */
export function runInSession(
  config: SessionConfig,
  input: unknown,
  given: RunOptions | undefined,
  { observe, runId = newId(), ...options }: SessionRunOptions = {},
): StartedRun {
  const journal = new SessionJournal(config, { ...options, runId });
  const innermost = compactingMiddleware(journal.compactions, config.compaction);
  const setup = { id: runId, sessionId: config.id, journal, files: runFiles(config), observe, innermost };
  return startRun(config.options, options.goOn ? { answers: [] } : input, given, setup);
}
