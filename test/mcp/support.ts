import { agent, type ToolMessage } from "isolane";
import { scriptedModel } from "isolane/testing";

/** A model that makes these calls in its first reply, and then says "done". */
export function calling(...calls: (string | [string, any])[]) {
  const made = calls.map((call) => (typeof call === "string" ? { name: call } : { name: call[0], input: call[1] }));
  return scriptedModel(({ messages }) => (messages.at(-1)?.role === "user" && made[0] ? { calls: made } : "done"));
}

export const resultsOf = (result: any): ToolMessage[] => result.messages.filter(({ role }: any) => role === "tool");

export async function callThrough(middleware: any, ...calls: Parameters<typeof calling>) {
  return resultsOf(await agent({ model: calling(...calls), middleware: [middleware].flat() }).run("go"));
}

export const failureOf = (middleware: any) =>
  callThrough(middleware).then(
    () => undefined,
    (error) => error,
  );

/** A 2025 server that does what the SDK's would not. A handler gives a result, or a whole `Response`. */
export function roughServer(handlers: Record<string, (params: any, init: RequestInit, id: unknown) => unknown>) {
  const methods: string[] = [];
  const all: typeof handlers = {
    initialize: () => ({
      protocolVersion: "2025-11-25",
      capabilities: { tools: {} },
      serverInfo: { name: "rough", version: "1" },
    }),
    "tools/list": () => listing("pay"),
    ...handlers,
  };
  async function fetch(_: string, init: RequestInit) {
    const { id, method, params } = JSON.parse(String(init.body));
    methods.push(method);
    if (id === undefined) return new Response(null, { status: 202 });
    if (!all[method]) return Response.json({ jsonrpc: "2.0", id, error: { code: -32601, message: "Unknown method" } });
    const result = await all[method](params, init, id);
    return result instanceof Response ? result : Response.json({ jsonrpc: "2.0", id, result });
  }
  const count = (method: string) => methods.filter((each) => each === method).length;
  return { options: { url: "https://rough.test/mcp", fetch }, count };
}

export const listing = (...names: string[]) => ({
  tools: names.map((name) => ({ name, inputSchema: { type: "object" } })),
});
