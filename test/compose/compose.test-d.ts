import {
  type Agent,
  type AgentError,
  agent,
  batch,
  type Context,
  fallback,
  handoff,
  logger,
  type Model,
  spawner,
  subagent,
} from "isolane";
import { telemetry } from "isolane/otel";
import { skills } from "isolane/skills";
import { expectTypeOf } from "vitest";
import * as z from "zod";

type App = { user: string };
declare const model: Model;
declare const keyed: Model<App>;
const description = "";
const plain = agent({ model });
const personal = agent({ model, instructions: (ctx: Context<App>) => ctx.app.user });
const labeller = agent({ model, output: z.object({ label: z.string() }) });

// What a part needs of `app`, the whole demands.
for (const whole of [
  agent({ model: fallback(model, keyed) }),
  agent({ model, tools: { a: subagent(personal, { description }), b: subagent(plain, { description }) } }),
  agent({ model, tools: spawner({ agents: { personal, plain: { agent: plain, description } } }) }),
  agent({ model, tools: { ...spawner({ models: { keyed, model } }) } }),
  agent({ model, tools: spawner({ tools: { a: subagent(personal, { description }) } }) }),
  agent({ model, tools: { a: handoff(() => personal, { description }) } }),
  agent({
    model,
    middleware: [telemetry(), skills([{ text: "", files: { a: (ctx: Context<App>) => ctx.app.user } }])],
  }),
]) {
  expectTypeOf(whole).toEqualTypeOf<Agent<App, undefined>>();
}
agent({ model, middleware: [telemetry(), skills([""])] }).run("", { onEvent: logger() });

subagent(labeller, { description, needsApproval: (input) => expectTypeOf(input).toEqualTypeOf<{ task: string }>() });
subagent(plain, {
  description,
  input: z.object({ n: z.number() }),
  needsApproval: (input) => expectTypeOf(input).toEqualTypeOf<{ n: number }>(),
});
// @ts-expect-error a model is no agent
subagent(model, { description });

spawner({ needsApproval: ({ tools }) => expectTypeOf(tools).toEqualTypeOf<readonly string[] | undefined>() });
// @ts-expect-error the model picks a worker's tools from the list
spawner({ worker: { tools: {} } });

const first: Agent = agent({ model, tools: { second: handoff(() => second, { description }) } });
const second: Agent = agent({ model, tools: { first: handoff(first, { description }) } });

for await (const { item, result, error } of batch(labeller, [{ id: 1 }], { input: ({ id }) => id.toFixed() })) {
  expectTypeOf(item).toEqualTypeOf<{ id: number }>();
  if (error) expectTypeOf(error).toEqualTypeOf<AgentError>();
  else if (result.status === "completed") expectTypeOf(result.output).toEqualTypeOf<{ label: string }>();
}
batch(plain, ["a"]);
batch(plain, ["a"], { concurrency: 2 });
batch(personal, ["a"], { options: (user) => ({ app: { user } }) });
// @ts-expect-error a record is no input
batch(plain, [{ id: 1 }]);
// @ts-expect-error the runs need an app
batch(personal, ["a"], { concurrency: 2 });
// @ts-expect-error the app lacks its user
batch(personal, ["a"], { options: () => ({ app: {} }) });
