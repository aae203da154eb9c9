import type { Run } from "../core/run/run.ts";
import { type StartedRun, startRun } from "../core/run/start.ts";
import type { RunOptions } from "../core/types/agent.ts";
import type { Event } from "../core/types/events.ts";
import { noop } from "../core/util/abort.ts";
import { newId } from "../core/util/id.ts";
import { attend, keepAlive } from "./attend.ts";
import { compactingMiddleware } from "./compaction/middleware.ts";
import type { SessionConfig } from "./config.ts";
import { runFiles } from "./files/run-files.ts";
import { type JournalOptions, SessionJournal } from "./journal/session-journal.ts";
import { unanswered } from "./log/history.ts";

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
  const onWorkDue: JournalOptions["onWorkDue"] = (run, log, calls) => {
    const { state } = log;
    const mayHaveWork =
      state.unreported.size + state.schedule.size > 0 || unanswered(state).some(({ expiresAt }) => expiresAt);
    if (!mayHaveWork && !config.coordinator.starters.has(config.id)) return undefined;
    const recovers = options.goOn === "recover" && !options.onlyIfDead;
    const successor = config.hosted ? config : inheritedFrom(run, config, options, recovers);
    rememberStarter(successor, recovers ? Array.from(state.unreported.values(), ({ id }) => id) : calls);
    const attended = config.coordinator
      .readLog(config.id)
      .then((fresh) =>
        attend(successor, fresh, { reschedule: true, recovering: recovers ? "all" : "no", onlyCalls: true }),
      );
    keepAlive(config, attended);
    return attended.catch(noop);
  };
  const journal = new SessionJournal(config, { ...options, runId, onWorkDue });
  const innermost = compactingMiddleware(journal.compactions, config.compaction);
  const setup = { id: runId, sessionId: config.id, journal, files: runFiles(config), observe, innermost };
  const asked = options.goOn ? { answers: [] } : input;
  return startRun(config.options, asked, given, { ...setup, background: journal.control() });
}

/** In a plain session, the work that a run leaves behind has that run's options and `app`. */
function inheritedFrom(
  run: Run,
  config: SessionConfig,
  { app }: Partial<JournalOptions>,
  recovers: boolean,
): SessionConfig {
  const ownApp = run.ctx.app;
  const inherited = app ?? (ownApp === undefined ? config.app : () => ownApp);
  return { ...config, options: run.options, app: inherited, runsAnyCaller: config.runsAnyCaller || recovers };
}

function rememberStarter(config: SessionConfig, resultIds: readonly string[]): void {
  const { starters } = config.coordinator;
  for (const id of resultIds) starters.set(config.id, (starters.get(config.id) ?? new Map()).set(id, config));
}
