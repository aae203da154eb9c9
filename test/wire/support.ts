import { type AgentError, agent, type Event, type Model, tool } from "isolane";
import { openaiChat, openaiResponses } from "isolane/openai";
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
