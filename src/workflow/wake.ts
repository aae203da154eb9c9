import { deferred, noop } from "../core/util/abort.ts";
import { nextCheck } from "../session/scheduler/scheduler.ts";
import { type JobConfig, readJobLog } from "./config.ts";
import { nextRunTime } from "./log/due.ts";
import { jobOf } from "./log/state.ts";
import { assertSameWorkflow } from "./operations.ts";
import { claimAndRun } from "./run/claim.ts";

/**
 * What a wake-up does: it sets the job going if the log says that it is due or dead, and asks for the next wake-up. It
 * resolves once a run is stored as begun, and is harmless to repeat, from any process.
 */
export async function wakeJob(config: JobConfig): Promise<void> {
  const { state } = await readJobLog(config);
  const next = nextRunTime(state);
  if (next === Infinity) return;
  assertSameWorkflow(config, jobOf(state));
  if (next > Date.now()) return config.wake?.(next);
  await config.wake?.(nextCheck());
  const decided = deferred();
  const ran = claimAndRun(config, {}, { woken: true, onDecided: decided.resolve });
  const reported = ran
    .then((result) => result?.thrown !== undefined && Promise.reject(result.thrown))
    .catch(config.report ?? noop);
  config.keepAlive?.(reported);
  await Promise.race([decided.promise, ran]);
}
