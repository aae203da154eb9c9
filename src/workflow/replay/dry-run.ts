import type { Schema } from "../../core/types/tools.ts";
import { noop } from "../../core/util/abort.ts";
import type { State } from "../../session/log/state.ts";
import type { JobConfig } from "../config.ts";
import { jobOf } from "../log/state.ts";
import { startWorkflow } from "./flow.ts";
import { Replay } from "./replay.ts";

/**
 * A wait's schema exists only in the workflow's code. This replays what is stored, runs and writes nothing, and gives
 * the schema if the function gets as far as that wait.
 */
export async function schemaOfWait(
  config: JobConfig,
  state: State,
  name: string,
  app: unknown,
): Promise<Schema | undefined> {
  const { begin } = jobOf(state);
  if (!begin) return undefined;
  let schema: Schema | undefined;
  const replay: Replay = new Replay(state, {
    changed: noop,
    perform(request) {
      if (request.type !== "wait" || request.name !== name) return;
      schema = request.schema;
      replay.close();
    },
  });
  startWorkflow(replay, config, begin, app);
  while (await replay.deliverNext());
  replay.close();
  return schema;
}
