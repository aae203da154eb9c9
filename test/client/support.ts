import { createHash } from "node:crypto";
import { agent, tool } from "isolane";
import { type Chat, type ChatSnapshot, chat } from "isolane/client";
import { handler } from "isolane/server";
import { memoryStore, session } from "isolane/session";
import { onTestFinished, vi } from "vitest";
import * as z from "zod";

export function gate<T = void>() {
  let open!: (value: T) => void;
  const opened = new Promise<T>((resolve) => {
    open = resolve;
  });
  return { open, opened };
}

export const anyTool = (more = {}) => tool({ description: "A tool", input: z.looseObject({}), ...more });

/** A model that says "one two ", waits for `rest`, and then says "three". */
export function halting() {
  const rest = gate();
  const model = {
    id: "halting",
    async generate(_: unknown, emit: (piece: any) => void) {
      for (const text of ["one ", "two "]) emit({ type: "text", text });
      await rest.opened;
      emit({ type: "text", text: "three" });
      return { content: "one two three" };
    },
  };
  return { model, finish: rest.open };
}

/** The real handler behind a `fetch` that keeps a log, and counts the event streams that are open. */
export function serve(options: any, more: any = {}) {
  const store = memoryStore();
  const assistant = agent(options);
  const handle = handler({ agent: assistant, store, basePath: "/chat", authorize: () => ({}), onError() {}, ...more });
  const server = {
    url: "http://localhost:3000/chat",
    requests: [] as { route: string; id: string; headers: Headers; body: any }[],
    streams: 0,
    posts: () => server.requests.filter(({ route }) => route === "runs"),
    session: (id = "a") => session(assistant, { store, id }),
    async fetch(url: string, init: RequestInit) {
      const [id, route] = url.split("/").slice(-2) as [string, string];
      const body = init.body && JSON.parse(init.body as string);
      server.requests.push({ route, id, headers: new Headers(init.headers), body });
      const response = await handle(new Request(url, init));
      if (!response.headers.get("content-type")?.includes("event-stream")) return response;
      const reader = response.body!.getReader();
      server.streams++;
      void reader.closed.then(() => server.streams--);
      const stream = new ReadableStream({
        async pull(controller) {
          const { done, value } = await reader.read();
          if (done) controller.close();
          else controller.enqueue(value);
        },
        cancel: () => reader.cancel(),
      });
      return new Response(stream, { headers: response.headers });
    },
    open: (given: any = {}) => opened({ url: server.url, id: "a", fetch: server.fetch, ...given }),
  };
  return server;
}

export function opened(options: any) {
  const made = chat(options);
  onTestFinished(made.close);
  return made;
}

export function until(of: Chat, holds: (snapshot: ChatSnapshot) => unknown) {
  return vi.waitUntil(() => holds(of.snapshot) && of.snapshot, { interval: 2, timeout: 10_000 });
}

/** Each message's text, or a result's call and status. */
export function lines({ messages }: Pick<ChatSnapshot, "messages">) {
  return messages.map((message) =>
    message.role === "tool"
      ? `${message.callId}: ${message.status}`
      : message.content.map((part) => (part.type === "text" ? part.text : `<${part.type}>`)).join(""),
  );
}

/** A server's `fetch`, which fails while it is `down` and never answers while it is `hung`. */
export function flaky(server: Pick<ReturnType<typeof serve>, "fetch">) {
  const network = {
    down: false,
    hung: false,
    fetch(url: string, init: RequestInit): Promise<Response> {
      if (network.hung) return new Promise(() => {});
      return network.down ? Promise.reject(new TypeError("Failed to fetch")) : server.fetch(url, init);
    },
  };
  return network;
}

export function memoryStorage() {
  const items = new Map<string, string>();
  return {
    items,
    getItem: (key: string) => items.get(key) ?? null,
    setItem: (key: string, value: string) => void items.set(key, value),
    removeItem: (key: string) => void items.delete(key),
  };
}

/** Fake timers, and a digest that keeps to them: the real one, which the server awaits, settles in real time. */
export function fakeTime(now = Date.now()) {
  vi.useFakeTimers({ now });
  const digest = vi.spyOn(crypto.subtle, "digest").mockImplementation(
    async (_, bytes) =>
      new Uint8Array(
        createHash("sha256")
          .update(bytes as Uint8Array)
          .digest(),
      ).buffer,
  );
  onTestFinished(() => {
    vi.useRealTimers();
    digest.mockRestore();
  });
}
