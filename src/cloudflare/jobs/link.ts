import type { JobCall, JobCommand } from "../../server/jobs/perform.ts";
import { fetchObject, type Namespace } from "../link.ts";

/** A page's command, or a call of the server's own code. */
export type JobEnvelope = { readonly id: string } & ({ readonly command: JobCommand } | { readonly call: JobCall });

/** As for a conversation, a host that cannot be routed to a Worker. */
export const JOB_URL = "https://isolane.invalid/job";

export function sendToJob(namespace: Namespace, envelope: JobEnvelope): Promise<Response> {
  return fetchObject(namespace, envelope.id, JOB_URL, { method: "POST", body: JSON.stringify(envelope) });
}
