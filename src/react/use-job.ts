import { useInsertionEffect, useMemo, useSyncExternalStore } from "react";
import { openJobClient } from "../client/jobs/client.ts";
import type { JobClientOptions, JobControls, JobSnapshot } from "../client/jobs/types.ts";
import type { Workflow } from "../workflow/types.ts";

/**
 * A job's snapshot with its actions.
 *
 * @example
 * const { steps, waits, send } = useJob<typeof review>({ url: "/reviews", id });
 */
export function useJob<W = Workflow>(options: JobClientOptions): JobSnapshot<W> & JobControls<W> {
  // biome-ignore lint/correctness/useExhaustiveDependencies: other options are kept current by the effect below
  const { latest, client } = useMemo(() => bind(options), [String(options.url), options.id]);
  useInsertionEffect(() => {
    latest.options = options;
  });
  const { snapshot: _, subscribe, ...controls } = client;
  const read = (): JobSnapshot => client.snapshot;
  return { ...useSyncExternalStore(subscribe, read, read), ...controls } as JobSnapshot<W> & JobControls<W>;
}

function bind(options: JobClientOptions) {
  const latest = { options };
  return { latest, client: openJobClient(() => latest.options) };
}
