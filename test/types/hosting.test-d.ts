import { jobClient } from "isolane/client";
import { durableJob, durableWorkflow } from "isolane/cloudflare";
import { useJob } from "isolane/react";
import { workflowHandler } from "isolane/server";
import { memoryStore } from "isolane/session";
import { type Flow, workflow } from "isolane/workflow";
import { expectTypeOf } from "vitest";
import * as z from "zod";

const review = workflow({
  input: z.object({ text: z.string() }),
  run: async ({ text }, flow: Flow<{ user: string }>) => ({ words: text.length, by: flow.app.user }),
});
type Output = { words: number; by: string } | undefined;
declare const namespace: Parameters<typeof durableJob>[0];
const common = { workflow: review, store: memoryStore(), authorize: () => ({ caller: { name: "ann" } }) };

// The caller's type comes from `authorize`, and `app` is required if the workflow needs one.
const handle = workflowHandler({ ...common, app: ({ caller }) => ({ user: caller.name }) });
// @ts-expect-error the workflow needs an app
workflowHandler(common);
// @ts-expect-error the app has no user
workflowHandler({ ...common, app: () => ({}) });
// @ts-expect-error the workflow needs an app
durableWorkflow({ workflow: review });
durableWorkflow({ workflow: review, app: () => ({ user: "ann" }) });

// Input and output follow the workflow, in server code and in a page.
const page = jobClient<typeof review>({ url: "/reviews", id: "a" });
const remote = durableJob<typeof review>(namespace, "a");
expectTypeOf(handle.job("a").start).parameter(0).toEqualTypeOf<{ text: string }>();
expectTypeOf(remote.start).parameter(0).toEqualTypeOf<{ text: string }>();
expectTypeOf(page.start).parameter(0).toEqualTypeOf<{ text: string }>();
expectTypeOf((await handle.job("a").idle())?.output).toEqualTypeOf<Output>();
expectTypeOf((await remote.status())?.output).toEqualTypeOf<Output>();
expectTypeOf(page.snapshot.output).toEqualTypeOf<Output>();

export function Review() {
  expectTypeOf(useJob<typeof review>({ url: "/reviews", id: "a" }).output).toEqualTypeOf<Output>();
}
