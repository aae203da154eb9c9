import { type Progress, ProtocolError, ProtocolErrorCode, Server, type Tool } from "@modelcontextprotocol/server";
import { runTools } from "../core/tools/run-tools.ts";
import { specsOf } from "../core/tools/tool.ts";
import type { Middleware } from "../core/types/agent.ts";
import type { Event } from "../core/types/events.ts";
import type { Json, ToolMessage } from "../core/types/messages.ts";
import { noop } from "../core/util/abort.ts";
import { newId } from "../core/util/id.ts";
import type { Served } from "./options.ts";
import { nextProgress } from "./progress.ts";
import { toResult } from "./result.ts";

/** One authorized HTTP request. */
export interface Exchange {
  readonly caller: unknown;
  readonly env: unknown;
  readonly sessionId: string | null;
  /** How to cancel each call that this instance is running, shared by all its requests. */
  readonly running: Map<string, () => void>;
}

/** Holds a client to the published schema, where an agent's own model would have its slips repaired. */
function asSent(input: unknown): Middleware {
  return { tool: (call, next) => next({ ...call, input: (input ?? {}) as Json }) };
}

/** The SDK's server for one request. */
export function serverFor(served: Served, { caller, env, sessionId, running }: Exchange): Server {
  const { name, version, description, tools } = served;
  const server = new Server({ name, version }, { capabilities: { tools: {} }, instructions: description });
  const keyOf = (requestId: unknown): string => JSON.stringify([sessionId, requestId]);

  async function buildApp(): Promise<unknown> {
    try {
      return await served.app?.({ caller, env });
    } catch (error) {
      served.onError(error);
      throw new ProtocolError(ProtocolErrorCode.InternalError, "The server could not prepare the call.");
    }
  }

  server.setRequestHandler("tools/list", () => ({
    tools: specsOf(tools).map((spec) => ({
      ...(spec as Tool),
      ...(tools[spec.name]?.idempotent && !tools[spec.name]?.resumable && { annotations: { idempotentHint: true } }),
    })),
  }));

  server.setRequestHandler("tools/call", async ({ params }, { mcpReq }) => {
    const tool = tools[params.name];
    if (!tool) {
      const words = `There is no tool "${params.name}". The tools are: ${Object.keys(tools).join(", ")}.`;
      throw new ProtocolError(ProtocolErrorCode.InvalidParams, words);
    }
    const progressToken = params._meta?.progressToken;
    let last: Progress | undefined;
    const onEvent = async (event: Event): Promise<void> => {
      if (event.type !== "tool-progress" || progressToken === undefined) return;
      last = nextProgress(event.data, last);
      await mcpReq.notify({ method: "notifications/progress", params: { ...last, progressToken } }).catch(noop);
    };

    // Through a promise, since workerd lets no request touch the signal or the stream of another.
    if (sessionId)
      new Promise<void>((cancel) => running.set(keyOf(mcpReq.id), cancel)).then(() => server.close()).catch(noop);
    try {
      const call = { id: newId(), name: params.name, input: params.arguments };
      const middleware = [asSent(params.arguments), ...(served.pool.middleware ?? [])];
      const options = { ...served.pool, middleware, app: await buildApp(), signal: mcpReq.signal, onEvent };
      const [message] = await runTools([call], { [params.name]: tool }, options);
      return toResult(message as ToolMessage);
    } finally {
      running.delete(keyOf(mcpReq.id));
    }
  });

  // A 2025 client cancels in a request of its own, and leaves the call's stream open.
  if (sessionId) {
    server.setNotificationHandler("notifications/cancelled", ({ params }) => running.get(keyOf(params.requestId))?.());
  }
  return server;
}
