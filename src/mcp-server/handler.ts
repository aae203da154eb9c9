import { createMcpHandler } from "@modelcontextprotocol/server";
import { configError } from "../core/error.ts";
import { newId } from "../core/util/id.ts";
import { isObject } from "../core/util/json.ts";
import { type McpServerOptions, readOptions } from "./options.ts";
import { serverFor } from "./server.ts";

/** A Worker notices that a client has gone only when it next writes. */
const HEARTBEAT_MS = 1000;

/**
 * Serves tools, or an agent, over MCP's Streamable HTTP. It keeps no sessions, so any instance can take any request.
 *
 * @example
 * export default { fetch: mcpServer({ name: "shop", tools: { orders }, authorize }) };
 */
export function mcpServer<App = unknown, Env = unknown, Caller = unknown>(
  options: McpServerOptions<App, Env, Caller>,
): (request: Request, env?: Env) => Promise<Response> {
  const served = readOptions(options as McpServerOptions);
  const running = new Map<string, () => void>();

  async function answer(request: Request, env: unknown): Promise<Response> {
    const verdict = await served.authorize(request, { env });
    if (verdict instanceof Response) return verdict;
    if (!verdict) return refusal(401, "The request is not authorized.", { "www-authenticate": "Bearer" });
    if (!isObject(verdict) || !("caller" in verdict)) {
      throw configError("The authorize function of mcpServer() must return false, a Response or { caller }.");
    }
    const sessionId = request.headers.get("mcp-session-id");
    let needsId = false;
    const handler = createMcpHandler(
      ({ era }) => {
        needsId = era === "legacy" && !sessionId;
        return serverFor(served, { caller: verdict.caller, env, sessionId, running });
      },
      { responseMode: "sse", keepAliveMs: HEARTBEAT_MS },
    );
    const response = await handler.fetch(request);
    // Nothing is stored under the id. It only tells one client's request numbers from another's, for cancelling.
    return needsId ? withHeaders(response, { "mcp-session-id": newId() }) : response;
  }

  async function guarded(request: Request, env: unknown): Promise<Response> {
    try {
      return await answer(request, env);
    } catch (error) {
      served.onError(error);
      return refusal(500, "The server failed.");
    }
  }

  return async (request, env) => {
    const origin = request.headers.get("origin");
    if (origin === null) return guarded(request, env);
    // The server's own origin is no exception: after DNS rebinding, any page has it.
    if (!served.origins.includes(origin)) {
      return refusal(403, 'Pages of this origin may not call the server. Add it to "origins" in mcpServer().');
    }
    return withHeaders(request.method === "OPTIONS" ? preflight(request) : await guarded(request, env), {
      "access-control-allow-origin": origin,
      "access-control-expose-headers": "mcp-session-id, www-authenticate",
      vary: "origin",
    });
  };
}

function preflight(request: Request): Response {
  const headers = {
    "access-control-allow-methods": "GET, POST, DELETE",
    "access-control-allow-headers": request.headers.get("access-control-request-headers") ?? "",
    "access-control-max-age": "600",
  };
  return new Response(null, { status: 204, headers });
}

function refusal(status: number, message: string, headers?: Record<string, string>): Response {
  return Response.json({ jsonrpc: "2.0", id: null, error: { code: -32000, message } }, { status, headers });
}

/** A copy, since a response's own headers may be immutable. */
function withHeaders(response: Response, headers: Record<string, string>): Response {
  const copy = new Response(response.body, response);
  for (const [name, value] of Object.entries(headers)) copy.headers.set(name, value);
  return copy;
}
