import { createMcpHandler, McpServer, WebStandardStreamableHTTPServerTransport } from "@modelcontextprotocol/server";
import * as z from "zod";

export const PNG = "iVBORw0KGgoAAAANSUhEUg==";

export function gate<T = void>() {
  let open!: (value: T) => void;
  const opened = new Promise<T>((resolve) => (open = resolve));
  return { open, opened };
}

/** A `fetch` straight into a handler. As over a network, an abort fires the request's signal and drops the body. */
export function fetchInto(handle: (request: Request) => Promise<Response>) {
  return async (url: string | URL, init: RequestInit = {}) => {
    const signal = init.signal ?? new AbortController().signal;
    // Node's own `Request` follows a signal only weakly, and may lose an abort to the garbage collector.
    const response = await handle(Object.defineProperty(new Request(url, init), "signal", { value: signal }));
    return new Response(response.body?.pipeThrough(new TransformStream(), { signal }), response);
  };
}

export const text = (words: string) => ({ content: [{ type: "text" as const, text: words }] });

/** How the official SDK can serve: the 2026 protocol, or the 2025 one with or without sessions. */
export const kinds = ["modern", "sessions", "stateless"] as const;

/** A server built on the official SDK, which logs each request. `extend` adds tools for a bearer token. */
export function officialServer(kind: (typeof kinds)[number], extend?: (server: McpServer, user: string) => void) {
  const log: { method: string; user: string; session: string | null; params?: any }[] = [];
  const sessions = new Map<string, WebStandardStreamableHTTPServerTransport>();
  const hang = { started: gate(), cancelled: gate() };

  function build(user: string) {
    const server = new McpServer({ name: "official", version: "1" });
    const numbers = z.object({ a: z.number(), b: z.number() });
    server.registerTool(
      "add",
      { inputSchema: numbers, outputSchema: z.object({ sum: z.number() }), annotations: { readOnlyHint: true } },
      async ({ a, b }, { mcpReq }) => {
        const progressToken = mcpReq._meta?.progressToken;
        if (progressToken !== undefined) {
          const params = { progressToken, progress: 1, total: 2, message: "adding" };
          await mcpReq.notify({ method: "notifications/progress", params });
        }
        return { content: [], structuredContent: { sum: a + b } };
      },
    );
    server.registerTool("whoami", { description: "The caller" }, () => text(user));
    server.registerTool("hang", {}, ({ mcpReq }) => {
      mcpReq.signal.addEventListener("abort", () => hang.cancelled.open());
      hang.started.open();
      return new Promise<never>(() => {});
    });
    extend?.(server, user);
    return server;
  }

  async function handle(request: Request) {
    const user = request.headers.get("authorization")?.slice(7) ?? "";
    const session = request.headers.get("mcp-session-id");
    const body: any = request.method === "POST" ? await request.clone().json() : {};
    log.push({ method: body.method ?? request.method, user, session, params: body.params });
    if (kind !== "sessions") {
      if (kind === "stateless" && body.method === "server/discover") return new Response("", { status: 400 });
      return createMcpHandler(() => build(user)).fetch(request);
    }
    if (session) return sessions.get(session)?.handleRequest(request) ?? new Response("No session", { status: 404 });
    const transport = new WebStandardStreamableHTTPServerTransport({
      sessionIdGenerator: () => crypto.randomUUID(),
      onsessioninitialized: (id) => void sessions.set(id, transport),
      onsessionclosed: (id) => void sessions.delete(id),
    });
    await build(user).connect(transport);
    return transport.handleRequest(request);
  }

  const fetch = fetchInto(handle);
  const seen = (method: string) => log.filter((entry) => entry.method === method);
  return { handle, fetch, options: { url: "https://mcp.test/mcp", fetch }, log, seen, sessions, hang };
}
