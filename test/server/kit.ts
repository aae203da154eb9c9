import { createParser } from "eventsource-parser";
import { agent, textOf, tool } from "isolane";
import { handler } from "isolane/server";
import { memoryStore } from "isolane/session";
import { scriptedModel } from "isolane/testing";
import { expect } from "vitest";
import * as z from "zod";

export function deferred<T = void>() {
  let resolve!: (value: T) => void;
  const promise = new Promise<T>((settle) => {
    resolve = settle;
  });
  return { promise, resolve };
}

/** Reads server-sent events one at a time. */
export function listen(response: Response) {
  const reader = response.body!.getReader();
  const decoder = new TextDecoder();
  const queue: any[] = [];
  const seen: any[] = [];
  const parser = createParser({ onEvent: ({ id, data }) => queue.push({ ...JSON.parse(data), sseId: id }) });

  /** Reads up to the first event of that type, or to the stream's end, and gives all that it has read. */
  async function until(type?: string) {
    while (true) {
      while (queue.length > 0) {
        seen.push(queue.shift());
        if (seen.at(-1).type === type) return seen;
      }
      const { done, value } = await reader.read();
      if (done) return seen;
      parser.feed(decoder.decode(value, { stream: true }));
    }
  }
  return { until, drop: () => reader.cancel() };
}

export const eventsOf = async (response: Response | Promise<Response>) => listen(await response).until();

export const messagesIn = (events: any[]) => events.flatMap((event) => event.message ?? []);

/** A refusal's status and code. */
export async function refusal(given: Response | Promise<Response>) {
  const response = await given;
  const { error } = await response.json();
  expect(error.message).toMatch(/\w/);
  return [response.status, error.code];
}

/** A line for each message: a result's status, or else the text. */
export const outline = (messages: any[]) =>
  messages.map((message) => `${message.role}: ${message.status ?? textOf(message)}`);

/** Talks to one conversation. */
export function caller(send: (request: Request) => Promise<Response>, url: string, headers = {}) {
  const call = (method: string, path: string, body?: unknown, more = {}) =>
    send(
      new Request(url + path, {
        method,
        headers: { ...(body !== undefined && { "content-type": "application/json" }), ...headers, ...more },
        body: body === undefined ? undefined : JSON.stringify(body),
      }),
    );
  return {
    call,
    send: (input: unknown, more = {}) => call("POST", "/runs", { input }, more),
    answer: (...answers: unknown[]) => call("POST", "/runs", { answers }),
    follow: (after?: string) => call("GET", "/events", undefined, after ? { "last-event-id": after } : {}),
    standing: async (): Promise<any> => (await call("GET", "/messages")).json(),
    /** `/messages` with a query. */
    read: async (query: any = {}): Promise<any> =>
      (await call("GET", `/messages?features&${new URLSearchParams(query)}`)).json(),
    stop: async (): Promise<any> => (await call("POST", "/stop")).json(),
  };
}

/** A model that calls the tool that the user names, and else repeats what it was last told. */
export function obedientModel(names: string[]) {
  return scriptedModel(({ messages }) => {
    const last = messages.at(-1)!;
    const said = textOf(last);
    if (last.role === "user" && names.includes(said)) return { calls: [{ name: said, input: { amount: 5 } }] };
    return said === "ramble" ? { text: "So far", stall: true } : `Heard ${said}`;
  });
}

/** A handler with a tool of each kind. `slow` runs until the gate opens or the run is stopped. */
export function setUp(options: any = {}, agentOptions: any = {}) {
  const gate = deferred();
  const ran: any[] = [];
  const errors: any[] = [];
  const kept: Promise<unknown>[] = [];
  const input = z.object({ amount: z.number() });
  const work = (name: string, waits: boolean) => async (given: unknown, ctx: any) => {
    ran.push({ name, input: given, app: ctx.app, signal: ctx.signal });
    if (waits) {
      await new Promise((resolve, reject) => {
        void gate.promise.then(resolve);
        ctx.signal.addEventListener("abort", reject);
      });
    }
    return `${name} done`;
  };
  const tools = {
    quick: tool({ description: "Quick", input, execute: work("quick", false) }),
    slow: tool({ description: "Slow", input, execute: work("slow", true) }),
    pay: tool({ description: "Pay", input, needsApproval: true, execute: work("pay", false) }),
    wire: tool({ description: "Wire", input, needsApproval: true, execute: work("wire", true) }),
    locate: tool({ description: "Runs in the page", input }),
  };
  const model = obedientModel(Object.keys(tools));
  const settings = {
    agent: agent({ model, tools, ...agentOptions }),
    store: memoryStore(),
    authorize: (request: Request) => ({ caller: request.headers.get("x-user") }),
    app: ({ caller }: any) => caller,
    onError: (error: unknown) => errors.push(error),
    ...options,
  };
  const handle = handler(settings);
  const serve = (request: Request) => handle(request, undefined, { waitUntil: (work) => kept.push(work) });
  const at = (id: string, headers = {}) => caller(serve, `http://localhost/${encodeURIComponent(id)}`, headers);
  return { settings, handle, serve, at, chat: at("c"), gate, ran, errors, model, idle: () => Promise.all(kept) };
}
