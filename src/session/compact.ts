import { toAgentError } from "../core/error.ts";
import { endBareRun } from "../core/run/end.ts";
import { chain } from "../core/run/middleware.ts";
import { mergeOptions, runRules } from "../core/run/options.ts";
import { buildRequest } from "../core/run/request.ts";
import { createRun, type Run, setAgent, stopOnAbort, stopRun } from "../core/run/run.ts";
import { prepareTurn } from "../core/run/turn.ts";
import type { RunOptions } from "../core/types/agent.ts";
import type { AssistantMessage } from "../core/types/messages.ts";
import type { ModelRequest } from "../core/types/model.ts";
import { unlessAborted } from "../core/util/abort.ts";
import { hasOldMessages, summariseOld } from "./compaction/shrink.ts";
import type { SessionConfig } from "./config.ts";
import { runFiles } from "./files/run-files.ts";
import { closedHistory } from "./log/history.ts";

/** Summarises all but the latest exchange. False if there is nothing older, or it was stopped. */
export async function compact(config: SessionConfig, given: RunOptions | undefined): Promise<boolean> {
  const { coordinator, id } = config;
  const run = createRun(mergeOptions(config.options, given ?? {}, runRules), given ?? {}, {
    sessionId: id,
    files: runFiles(config),
  });
  const { signal } = run;
  setAgent(run, run.options);
  stopOnAbort(run, given?.signal);
  let compacted = false;
  try {
    const task = { type: "compact", signal, onStop: () => stopRun(run) } as const;
    compacted =
      (await coordinator.runTask(id, task, () => unlessAborted(signal, () => summarise(config, run)))) ?? false;
  } catch (error) {
    if (!signal.aborted) run.failure ??= toAgentError(error, "hook", "Compacting");
  }
  await endBareRun(run);
  return compacted;
}

/**
 * The conversation goes through the `model` hooks, so that the summary sees no more than the model would. What they
 * get back is the summary's own reply, with its usage.
 */
async function summarise(config: SessionConfig, run: Run): Promise<boolean> {
  const log = await config.coordinator.readLog(config.id);
  const before = log.state.compactions.at(-1);
  run.messages = closedHistory(log.state, run.options);
  if (!hasOldMessages(run.messages, before)) return false;
  const nothingOld = new Error("The model hooks left nothing old enough to summarise.");

  async function next(request: ModelRequest): Promise<AssistantMessage> {
    const summarised = await summariseOld(request, before, config.compaction || {});
    if (!summarised) throw nothingOld;
    const { compacted, reply } = summarised;
    await log.commit(({ positions }) =>
      positions.has(compacted.from as string) ? [{ type: "compact", compacted, usage: run.usage }] : [],
    );
    return reply;
  }

  try {
    const options = await prepareTurn(run);
    const { toolChoice: _, ...settings } = options.settings;
    await chain(options.middleware, "model", run.ctx, next)(await buildRequest(run, { ...options, settings }));
  } catch (error) {
    if (error !== nothingOld) throw toAgentError(error, "hook", "Compacting");
  }
  return log.state.compactions.at(-1) !== before;
}
