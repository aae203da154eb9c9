import { type AgentError, agent, type Event, type Model, tool } from "isolane";
import { openaiChat, openaiResponses } from "isolane/openai";
import { type FakeScript, fakeProvider } from "isolane/testing";
import * as z from "zod";

export const apiKey = "sk-live-4f9Qx7Lm2Zp8Rt5Vw1Yc6Hb3";
export const adapters = [
  ["chat", openaiChat],
  ["responses", openaiResponses],
] as const;

export const echo = tool({ description: "Echoes", input: z.looseObject({}), execute: (input) => input });

export const sse = (...events: unknown[]) =>
  events.map((event) => `data: ${typeof event === "string" ? event : JSON.stringify(event)}\n\n`).join("");

export const chunk = (delta: object, finish_reason?: string) => ({ choices: [{ index: 0, delta, finish_reason }] });

/** The events of a text reply, the closing one last. */
export function textEvents(protocol: string, ...pieces: string[]): object[] {
  if (protocol === "chat") return [...pieces.map((content) => chunk({ content })), chunk({}, "stop")];
  return [
    ...pieces.map((delta) => ({ type: "response.output_text.delta", output_index: 0, delta })),
    { type: "response.completed", response: {} },
  ];
}

export function bodyOf(pieces: Uint8Array[]) {
  let at = 0;
  return new ReadableStream({ pull: (out) => (at < pieces.length ? out.enqueue(pieces[at++]) : out.close()) });
}

/** A `fetch` that gives every request the same body, `size` bytes a read. */
export function serve(body: string | Uint8Array, init?: ResponseInit, size = Infinity) {
  const bytes = typeof body === "string" ? new TextEncoder().encode(body) : body;
  const pieces: Uint8Array[] = [];
  for (let at = 0; at < bytes.length; at += size) pieces.push(bytes.subarray(at, at + size));
  return async () => new Response(bodyOf(pieces), init);
}

/** One model call with no retries, however it ends. */
export async function ask(model: Model, options: object = {}) {
  const events: Event[] = [];
  let error: AgentError | undefined;
  const result = await agent({ model, retries: 0, maxSteps: 1 })
    .run("Hi", { ...options, onEvent: (event) => void events.push(event) })
    .catch((thrown) => {
      error = thrown;
      return thrown.result;
    });
  const reply: any = result?.messages.findLast(({ role }: { role: string }) => role === "assistant");
  const of = (type: string) => reply?.content.filter((part: { type: string }) => part.type === type) ?? [];
  const joined = (type: string) => of(type).reduce((all: string, part: { text: string }) => all + part.text, "");
  return {
    result,
    reply,
    events,
    error,
    text: joined("text"),
    reasoning: joined("reasoning"),
    sources: of("source"),
    calls: of("tool-call").map(({ id, name, input }: Record<string, unknown>) => ({ id, name, input })),
    streamed: (type: string) =>
      events.map((event) => (event.type === type && "text" in event ? event.text : "")).join(""),
  };
}

/** The strict fake behind one more rule, which may answer in its place. `bodies` has every request's body. */
export function guarded(script: FakeScript, rule: (body: any, at: number) => Response | false | undefined) {
  const fake = fakeProvider(script);
  const bodies: any[] = [];
  const fetch = async (url: string, init: RequestInit) => {
    const body = JSON.parse(init.body as string);
    return rule(body, bodies.push(body) - 1) || fake.fetch(url, init);
  };
  return { fetch, bodies, refusals: fake.refusals };
}

export const refusal = (message: string, more = {}, status = 400) =>
  Response.json({ error: { message, ...more } }, { status });
