import { type Agent, agent, type Model } from "isolane";
import { memoryStore } from "isolane/session";
import { type Flow, job, workflow, workflowTool } from "isolane/workflow";
import { expectTypeOf, test } from "vitest";
import * as z from "zod";

type App = { user: string };
declare const model: Model;
declare const personal: Agent<App>;
const where = { store: memoryStore(), id: "a" };
const judge = agent({ model, output: z.object({ ok: z.boolean() }) });

const review = workflow({
  input: z.object({ url: z.string(), rounds: z.number().default(1) }),
  async run(input, flow) {
    expectTypeOf(input).toEqualTypeOf<{ url: string; rounds: number }>();
    return { ok: (await flow.agent("judge", judge, input.url)).output.ok, at: new Date() };
  },
});

test("a job takes what the schema accepts, and has an output only once it has completed", async () => {
  const doc = job(review, where);
  const result = await doc.run({ url: "x" });
  if (result.status === "completed") expectTypeOf(result.output).toEqualTypeOf<{ ok: boolean; at: string }>();
  else expectTypeOf(result.output).toEqualTypeOf<undefined>();
  // @ts-expect-error the url is missing
  await doc.run({});
  // @ts-expect-error there may be no such job
  (await doc.recover()).status;
});

test("each method of a flow gives the type that a replay would", () => {
  workflow({
    async run(_, flow) {
      const value = await flow.step("a", async () => ({ at: new Date(), tags: ["x"], save() {} }));
      expectTypeOf(value).toEqualTypeOf<{ at: string; tags: string[] }>();
      expectTypeOf(await flow.wait("b", { schema: z.coerce.date() })).toEqualTypeOf<Date>();
      expectTypeOf(await flow.wait("c")).toBeUnknown();
      const lengths = await flow.map("d", new Set(["x"]), (text, item) => item.step("e", () => text.length));
      expectTypeOf(lengths).toEqualTypeOf<number[]>();
      const { output } = await flow.agent("f", judge, "x", { output: z.object({ score: z.number() }) });
      expectTypeOf(output).toEqualTypeOf<{ score: number }>();
      expectTypeOf((await flow.child("g", review, { url: "x" })).ok).toBeBoolean();
      // @ts-expect-error the child's input has no url
      await flow.child("h", review, { link: "x" });
      // @ts-expect-error the agent needs an app that this workflow lacks
      await flow.agent("i", personal, "x");
      // @ts-expect-error the job stops its agents
      await flow.agent("j", judge, "x", { signal: AbortSignal.abort() });
    },
  });
});

test("a workflow that needs an app must be given one", async () => {
  const greet = workflow({
    async run(name: string, flow: Flow<App>) {
      await flow.agent("a", personal, name);
      await flow.agent("b", judge, name);
      await flow.child("c", review, { url: name });
      return flow.step("d", ({ app }) => app.user);
    },
  });
  expectTypeOf((await job(greet, where).run("x", { app: { user: "a" } })).output).toEqualTypeOf<string | undefined>();
  // @ts-expect-error no app
  await job(greet, where).run("x");
  // @ts-expect-error not its input
  await job(greet, where).run(1, { app: { user: "a" } });
  // @ts-expect-error not its app
  job(greet, { ...where, app: () => 1 });
  await job(greet, { ...where, app: ({ id }) => ({ user: id }) }).run("x");
});

test("a workflow with no input is run with none", async () => {
  expectTypeOf((await job(workflow({ run: () => 1 }), where).run()).output).toEqualTypeOf<number | undefined>();
});

test("a workflow's tool has its input", () => {
  const tool = workflowTool(review, { description: "x", needsApproval: ({ url }) => url.startsWith("http:") });
  agent({ model, tools: { review: tool } });
  // @ts-expect-error the workflow is what it executes
  workflowTool(review, { description: "x", execute() {} });
});
