import {
  type Agent,
  agent,
  type Json,
  jsonSchema,
  spawner,
  subagent,
  type Tool,
  type ToolContext,
  type ToolResult,
  tool,
  toolResult,
} from "isolane";
import {
  type CallOf,
  type Chat,
  type ChatActions,
  type ChatCall,
  type ChatOptions,
  type ChatSnapshot,
  chat,
} from "isolane/client";
import { openaiChat } from "isolane/openai";
import { useChat } from "isolane/react";
import { memoryStore, type Session, session } from "isolane/session";
import { expectTypeOf, test } from "vitest";
import * as z from "zod";

type App = { user: string };
interface Booking {
  code: string;
  at: Date;
}
declare const booking: Booking;
declare const app: App;

const description = "";
const model = openaiChat("gpt-5");
const served = { url: "/chat", id: "a" };

const book = tool({
  description,
  input: z.object({
    hotel: z.enum(["Ritz", "Savoy"]),
    nights: z.number().default(1),
    guests: z.array(z.object({ name: z.string() })),
    from: z.string().transform((text) => new Date(text)),
  }),
  async execute({ nights }, ctx: ToolContext<App, { percent: number }>) {
    ctx.emit({ percent: 50 });
    // @ts-expect-error not the progress that it declared
    ctx.emit("half");
    return nights > 9 ? "Too long" : toolResult({ content: "Booked", data: booking });
  },
});
const locate = tool({ description, input: jsonSchema<{ precise: boolean }>({}) });
const assistant = agent({
  model,
  tools: {
    book,
    locate,
    research: subagent(agent({ model }), { description }),
    inline: tool({ description, input: z.object({ n: z.number() }), execute: ({ n }) => n }),
  },
  output: z.object({ total: z.number() }),
});
type Assistant = typeof assistant;

test("a call's name types its input, progress and data", () => {
  const { calls } = useChat<Assistant>(served);
  for (const call of Object.values(calls)) {
    expectTypeOf(call.name).toEqualTypeOf<"book" | "locate" | "research" | "inline">();
    // @ts-expect-error the agent has no such tool
    if (call.name === "cancel") return;
    if (call.name === "book") {
      expectTypeOf(call.progress).toEqualTypeOf<{ percent: number } | undefined>();
      expectTypeOf(call.result?.data).toEqualTypeOf<{ code: string; at: string } | undefined>();
      // @ts-expect-error it may still be text
      call.input.hotel;
    }
    if (call.state === "streaming") expectTypeOf(call.input).toEqualTypeOf<string>();
    else if (call.name === "locate") expectTypeOf(call.input).toEqualTypeOf<{ precise: boolean }>();
    else if (call.name === "research") expectTypeOf(call.input).toEqualTypeOf<{ task: string }>();
    else if (call.name === "inline") expectTypeOf(call.input).toEqualTypeOf<{ n: number }>();
    if (call.name === "inline") expectTypeOf(call.result?.data).toEqualTypeOf<Json | undefined>();
  }
});

test("input is typed as the model writes it, before defaults and transforms", () => {
  const call = {} as CallOf<Assistant, "book">;
  if (call.state === "streaming") return;
  expectTypeOf(call.input.nights).toEqualTypeOf<number | undefined>();
  expectTypeOf(call.input.from).toEqualTypeOf<string>();
});

test("any part of a partial input may be missing or cut short", () => {
  const { partial } = {} as CallOf<Assistant, "book">;
  expectTypeOf(partial?.hotel).toEqualTypeOf<string | undefined>();
  expectTypeOf(partial?.guests?.[0]?.name).toEqualTypeOf<string | undefined>();
  // @ts-expect-error it is another tool's field
  partial?.precise;
});

test("a run's output is typed", async () => {
  const { output, partialOutput } = await chat<Assistant>(served).send("Go");
  expectTypeOf(output).toEqualTypeOf<{ total: number } | undefined>();
  expectTypeOf(partialOutput?.total).toEqualTypeOf<number | undefined>();
  expectTypeOf(chat(served).snapshot.output).toEqualTypeOf<Json | undefined>();
});

test("the page's own tools are typed by name", () => {
  chat<Assistant>({
    ...served,
    tools: { locate: (input) => expectTypeOf(input).toEqualTypeOf<{ precise: boolean }>() },
  });
  // @ts-expect-error the agent has no such tool
  chat<Assistant>({ ...served, tools: { locat: () => 1 } });
  // @ts-expect-error the tool has another input
  useChat<Assistant>({ ...served, tools: { locate: (input: { city: string }) => input } });
});

test("a session in the page still demands its app", () => {
  const local = session(assistant, { store: memoryStore(), id: "a" });
  chat<Assistant>({ session: local, app });
  chat<App>({ session: local, app });
  chat({ session: local, app });
  chat({ session: local as Session<any>, app });
  // @ts-expect-error app is missing
  chat<Assistant>({ session: local });
  // @ts-expect-error app is missing
  useChat<App>({ session: local });
  // @ts-expect-error app is of another type
  chat({ session: local, app: 1 });
});

test("a spawner's calls are typed", () => {
  const lead = agent({ model, tools: { ...spawner({ tools: { book } }), locate } });
  const { partial } = {} as CallOf<typeof lead, "spawn_worker">;
  expectTypeOf(partial?.name).toEqualTypeOf<string | undefined>();
  expectTypeOf(({} as CallOf<typeof lead, "stop_worker">).partial?.worker).toEqualTypeOf<string | undefined>();
});

test("with() adds tools and takes them away", () => {
  const changed = assistant.with({ tools: { book: undefined, find: locate } }).with({ maxSteps: 3 });
  expectTypeOf<CallOf<typeof changed>["name"]>().toEqualTypeOf<"find" | "locate" | "research" | "inline">();
});

test("code that names no agent, or one whose tools are not known, gets plain calls", () => {
  expectTypeOf(chat(served).snapshot.calls.x).toEqualTypeOf<ChatCall | undefined>();
  expectTypeOf(useChat<App>(served).calls.x).toEqualTypeOf<ChatCall | undefined>();
  expectTypeOf(useChat<Agent<App>>(served).calls.x).toEqualTypeOf<ChatCall | undefined>();
  expectTypeOf(chat<any>(served).snapshot.calls.x).toEqualTypeOf<ChatCall | undefined>();
  chat({ ...served, tools: { any: (input, { callId }) => [input, callId], own: ({ top }: { top: number }) => top } });
  const generic = <T>(options: ChatOptions<T>): Chat => chat<T>(options);
  const inferred = <T>(local: Session<T>, given: ChatOptions<T>) => [local, useChat(given)];
  const withTools = <T>() => chat<T>({ ...served, tools: { x: () => 1 } });
  return [generic, inferred, withTools];
});

test("typed values fit the plain annotations", () => {
  const plain: [Chat, ChatSnapshot & ChatActions, Agent<App, { total: number }>, Tool<{ precise: boolean }, App>] = [
    chat<Assistant>(served),
    useChat<Assistant>(served),
    assistant,
    locate,
  ];
  const annotated: Tool<{ n: number }, App> = tool({
    description,
    input: z.object({ n: z.number() }),
    execute: (_, ctx): ToolResult => toolResult({ content: ctx.app.user, data: 1 }),
  });
  let either = agent({ model, tools: { locate } });
  either = agent({ model, tools: { other: locate } });
  either = either.with({ tools: { more: locate } });
  let one = tool({ description, input: z.object({}), execute: () => 1 });
  one = tool({ description, input: z.object({}), execute: () => "another" });
  const snapshot: ChatSnapshot = {
    messages: [],
    calls: {},
    pending: [],
    status: "idle",
    error: undefined,
    end: undefined,
    unsent: [],
  };
  return [plain, annotated, either, one, snapshot, tool<{ n: number }, App>(annotated), tool(annotated)];
});

test("a call of a tool with no fields is still a ChatCall", () => {
  const clock = agent({ model, tools: { now: tool({ description, input: z.object({}) }) } });
  expectTypeOf<CallOf<typeof clock>>().toExtend<ChatCall>();
});
