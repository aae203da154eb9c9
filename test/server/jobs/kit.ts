import { workflowHandler } from "isolane/server";
import { memoryStore } from "isolane/session";
import { workflow } from "isolane/workflow";
import { vi } from "vitest";
import * as z from "zod";
import { caller } from "../kit.ts";

export const until = <T>(check: () => T) => vi.waitFor(check, { timeout: 20_000, interval: 5 });

/** A handler for a workflow with this function. `ran` lists the steps that `work` made, each time one runs. */
export function serveJobs(run, { flowOptions = {}, ...options }: any = {}) {
  const ran: string[] = [];
  const errors: any[] = [];
  const work =
    (name, value: unknown = name) =>
    (ctx) => {
      ran.push(name);
      return typeof value === "function" ? value(ctx) : value;
    };
  const store = options.store ?? memoryStore();
  const handle = workflowHandler({
    workflow: workflow({ name: "review", ...flowOptions, run: (input, flow) => run(flow, work, input) }),
    basePath: "/jobs",
    authorize: () => true,
    onError: (error) => errors.push(error),
    pollMs: 20,
    ...options,
    store,
  } as any);
  const page = (id = "a", headers = {}) => {
    const { call, follow } = caller(handle, `http://test/jobs/${encodeURIComponent(id)}`, headers);
    const post = (route: string, body: unknown = {}) => call("POST", `/${route}`, body);
    return { call, follow, post, status: async (): Promise<any> => (await call("GET", "")).json() };
  };
  const fetch = (url: string, init: RequestInit) => handle(new Request(url, init));
  return {
    handle,
    store,
    ran,
    errors,
    page,
    job: handle.job("a"),
    options: { url: "http://test/jobs", id: "a", fetch },
  };
}

/** A step, a sign-off and a step. */
export async function signOff(flow, work) {
  await flow.step("draft", work("draft"));
  const ok = await flow.wait("sign-off", { schema: z.boolean(), data: { draft: "Hello" } });
  return ok ? flow.step("publish", work("publish")) : "rejected";
}

export const stepLines = ({ steps }: any) => steps.map(({ name, status }) => `${name} ${status}`);
