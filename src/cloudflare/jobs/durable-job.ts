import { type ServerJob, serverJob } from "../../server/jobs/direct.ts";
import type { Workflow } from "../../workflow/types.ts";
import { checkNamespace, type Namespace, valueIn } from "../link.ts";
import { sendToJob } from "./link.ts";

type JobOf<W> = W extends Workflow<infer Given, infer Output, infer _App> ? ServerJob<Given, Output> : never;

/**
 * A job in its Durable Object, for a webhook, a cron job or a staff tool. Name the workflow's type to have its input and
 * output typed.
 *
 * @example
 * await durableJob<typeof review>(env.REVIEW, "doc-17").start({ text }, { caller: "importer" });
 */
export function durableJob<W = Workflow>(namespace: Namespace, id: string): JobOf<W> {
  checkNamespace(namespace, "The first argument of durableJob()");
  return serverJob(id, async (call) => valueIn(await sendToJob(namespace, { id, call }))) as JobOf<W>;
}
