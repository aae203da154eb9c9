import { toStandardJsonSchema } from "@valibot/to-json-schema";
import { type } from "arktype";
import {
  AgentError,
  agent,
  type Context,
  jsonSchema,
  type Limit,
  type Message,
  type Middleware,
  type RunResult,
  runTools,
  type ToolContext,
  type ToolMessage,
  tool,
} from "isolane";
import { openaiChat } from "isolane/openai";
import * as v from "valibot";
import { expectTypeOf, test } from "vitest";
import * as z from "zod";
import * as mini from "zod/mini";
import * as z3 from "zod/v3";

type App = { user: string };
type City = { city: string };
declare const app: App;

const description = "";
const input = z.object({ city: z.string() });
const model = openaiChat("gpt-5");
const plain = tool({ description, input, execute: ({ city }) => city });
const annotated = tool({ description, input, execute: ({ city }, ctx: ToolContext<App>) => city + ctx.app.user });

test("a tool's input comes from its schema", () => {
  tool({ description, input, execute: (given) => expectTypeOf(given).toEqualTypeOf<City>() });
  tool({ description, input, needsApproval: (given) => expectTypeOf(given).toEqualTypeOf<City>() });
  tool({ description, input: type({ city: "string" }), execute: (given) => expectTypeOf(given).toEqualTypeOf<City>() });
  tool({
    description,
    input: toStandardJsonSchema(v.object({ city: v.string() })),
    execute: (given) => expectTypeOf(given).toEqualTypeOf<City>(),
  });
  tool({ description, input: jsonSchema<City>({}), execute: (given) => expectTypeOf(given).toEqualTypeOf<City>() });
  tool({
    description,
    input: jsonSchema({}),
    execute: (given) => expectTypeOf(given).toEqualTypeOf<Record<string, unknown>>(),
  });
  tool({
    description,
    input: jsonSchema({}, mini.object({ city: mini.string() })),
    execute: (given) => expectTypeOf(given).toEqualTypeOf<City>(),
  });
  tool({
    description,
    input: jsonSchema({}, z3.object({ city: z3.string() })),
    execute: (given) => expectTypeOf(given).toEqualTypeOf<City>(),
  });
  tool({
    description,
    input: z.object({ days: z.number().default(1), at: z.string().transform((text) => new Date(text)) }),
    execute: (given) => expectTypeOf(given).toEqualTypeOf<{ days: number; at: Date }>(),
  });
  // @ts-expect-error the schema gives no country
  tool({ description, input, execute: (given: City & { country: string }) => given });
});

test("a tool written inside an agent keeps its input type", () => {
  agent({
    model,
    tools: {
      annotated,
      inline: tool({ description, input, execute: (given) => expectTypeOf(given).toEqualTypeOf<City>() }),
    },
  });
});

test("one annotation anywhere types app, and a run then demands it", () => {
  const logging: Middleware<App> = { tool: (call, next) => next(call) };
  const agents = [
    agent({ model, tools: { plain, annotated } }),
    agent({ model, tools: { annotated, plain } }),
    agent({
      model,
      tools: { plain, inline: tool({ description, input, execute: (_, ctx: ToolContext<App>) => ctx.app.user }) },
    }),
    agent({ model, tools: { plain }, instructions: (ctx: Context<App>) => ctx.app.user }),
    agent({ model, tools: { plain }, middleware: [logging] }),
    agent({ model, tools: { plain }, middleware: [{ model: (request, next, _: Context<App>) => next(request) }] }),
    agent({ model, tools: { plain }, needsApproval: (_, ctx: Context<App>) => !ctx.app.user }),
    agent({ model: openaiChat("gpt-5", { apiKey: (ctx: Context<App>) => ctx.app.user }), tools: { plain } }),
    agent({ model: openaiChat("gpt-5", { apiKey: "key" }), tools: { plain, annotated } }),
    agent({ model: (_: Context<App>) => model, tools: { plain } }),
  ] as const;
  type Demanded<Agents> = {
    [At in keyof Agents]: Agents[At] extends { run: (input: never, options: infer Options) => unknown }
      ? Options extends { app: infer Given }
        ? Given
        : "nothing"
      : never;
  };
  expectTypeOf<Demanded<typeof agents>>().toEqualTypeOf<readonly [App, App, App, App, App, App, App, App, App, App]>();

  const [bot] = agents;
  bot.run("go", { app });
  // @ts-expect-error app is missing
  bot.run("go");
  // @ts-expect-error app is missing
  bot.stream("go", {});
  // @ts-expect-error app is missing
  bot.resume([], { history: [] });
  // @ts-expect-error app is of another type
  bot.run("go", { app: { user: 1 } });
});

test("the other functions of an agent get that app", () => {
  const isApp = ({ app }: Context<App>) => app.user;
  const bot = agent({
    model,
    tools: { annotated },
    instructions: (ctx) => isApp(ctx),
    needsApproval: (_, ctx) => !isApp(ctx),
  });
  bot.run("go", {
    app,
    instructions: (ctx) => isApp(ctx),
    tools: { own: tool({ description, input, execute: (_, ctx) => isApp(ctx) }) },
  });
});

test("with no annotation, no app is demanded, and no tool that needs one is taken", () => {
  const bot = agent({ model, tools: { plain } });
  bot.run("go");
  bot.run([{ role: "user", content: ["see", new Blob()] }], { app });
  // @ts-expect-error nothing would make the caller pass its app
  bot.run("go", { tools: { annotated } });
});

test("output is typed, and there only once the run has completed", async () => {
  const bot = agent({ model, output: input });
  const result = await bot.run("go");
  expectTypeOf(result.output).toEqualTypeOf<City | undefined>();
  if (result.status === "completed") expectTypeOf(result.output).toEqualTypeOf<City>();
  if (result.status === "limit") expectTypeOf(result.limit).toEqualTypeOf<Limit>();
  if (result.status === "paused") expectTypeOf(result.output).toEqualTypeOf<undefined>();
  expectTypeOf((await bot.stream("go").result).output).toEqualTypeOf<City | undefined>();
  expectTypeOf((await bot.run("go", { output: z.number() })).output).toEqualTypeOf<number | undefined>();
  expectTypeOf((await agent({ model }).run("go")).output).toEqualTypeOf<undefined>();
});

test("the type that a caller hopes for does not become the output's", async () => {
  const bot = agent({ model });
  // @ts-expect-error there is no output schema
  const ran: RunResult<City> = await bot.run("go");
  // @ts-expect-error there is no output schema
  const resumed: RunResult<City> = await bot.resume([], { history: [] });
  return [ran, resumed];
});

test("with keeps app and output, and may add either", async () => {
  const kept = agent({ model, tools: { annotated }, output: input }).with({ tools: { plain }, maxSteps: 3 });
  expectTypeOf((await kept.run("go", { app })).output).toEqualTypeOf<City | undefined>();
  // @ts-expect-error app is missing
  kept.run("go");
  // @ts-expect-error app is missing
  kept.with({ instructions: "Be brief." }).run("go");

  const added = agent({ model }).with({ tools: { annotated }, output: z.number() });
  expectTypeOf((await added.run("go", { app })).output).toEqualTypeOf<number | undefined>();
  // @ts-expect-error app is missing
  added.run("go");
});

test("a function that promises a model names the app, beside tools that name none", () => {
  const promised = agent({ model: (_: Context<App>) => Promise.resolve(model), tools: { plain } });
  const awaited = agent({ model: async (_: Context<App>) => model, tools: { plain } });
  promised.run("go", { app });
  awaited.run("go", { app });
  // @ts-expect-error app is missing
  promised.run("go");
  // @ts-expect-error app is missing
  awaited.run("go");
});

test("runTools demands the app of its tools", async () => {
  expectTypeOf(await runTools([], { plain })).toEqualTypeOf<ToolMessage[]>();
  runTools([], { plain, annotated }, { app });
  // @ts-expect-error app is missing
  runTools([], { plain, annotated });
  // @ts-expect-error app is of another type
  runTools([], { annotated }, { app: 1 });
});

test("instanceof narrows an error", () => {
  const error: unknown = undefined;
  if (error instanceof AgentError) expectTypeOf(error.result?.messages).toEqualTypeOf<readonly Message[] | undefined>();
});
