import { A2A_PROTOCOL_VERSION, A2A_VERSION_HEADER, formatSSEEvent, SSE_HEADERS } from "@a2a-js/sdk";
import { A2A_ERROR_CODE, toJsonRpcError, VersionNotSupportedError } from "@a2a-js/sdk/errors";
import { JsonRpcTransportHandler, ServerCallContext } from "@a2a-js/sdk/server";
import type { Gateway } from "./gateway.ts";
import { bytesAsUrls } from "./input.ts";
import { methodsFor } from "./methods.ts";

const MAX_BODY_BYTES = 8 * 1024 * 1024;
const HEARTBEAT_MS = 10_000;

interface Limits {
  readonly maxBodyBytes?: number;
  readonly heartbeatMs?: number;
}

/** Answers one JSON-RPC request, with JSON or with a stream of events. */
export async function serveRpc(request: Request, gateway: Gateway, limits: Limits): Promise<Response> {
  const call = await readCall(request, limits.maxBodyBytes ?? MAX_BODY_BYTES);
  if (call instanceof Response) return call;
  const version = request.headers.get(A2A_VERSION_HEADER);
  if (version && version.split(".", 2).join(".") !== A2A_PROTOCOL_VERSION) {
    return json(failure(call.id, new VersionNotSupportedError(`This agent speaks A2A ${A2A_PROTOCOL_VERSION} only.`)));
  }

  bytesAsUrls(call);
  const answer = await new JsonRpcTransportHandler(methodsFor(gateway)).handle(call, new ServerCallContext());
  if (!(Symbol.asyncIterator in answer)) {
    gateway.close();
    return gateway.refusal ?? json(answer);
  }
  try {
    // The headers wait for the first event, so that a refusal can still have a status of its own.
    const first = await answer.next();
    return eventStream(framesOf(first.value, answer, call.id), gateway, limits.heartbeatMs ?? HEARTBEAT_MS);
  } catch (error) {
    gateway.close();
    return gateway.refusal ?? json(failure(call.id, error));
  }
}

function json(body: unknown, status = 200): Response {
  return Response.json(body, { status, headers: { "cache-control": "no-store", "x-content-type-options": "nosniff" } });
}

function failure(id: unknown, error: unknown): object {
  return { jsonrpc: "2.0", id: id ?? null, error: toJsonRpcError(error) };
}

/** The content type is required because a form on another site cannot send it without a preflight. */
async function readCall(request: Request, maxBytes: number): Promise<Record<string, unknown> | Response> {
  const refuse = (status: number, message: string, code: number = A2A_ERROR_CODE.INVALID_REQUEST): Response =>
    json({ jsonrpc: "2.0", id: null, error: { code, message } }, status);
  if (!/^application\/(a2a\+)?json\s*(;|$)/i.test(request.headers.get("content-type") ?? "")) {
    return refuse(415, "Send the body with Content-Type: application/json.");
  }
  let bytes = 0;
  const limit = new TransformStream<Uint8Array, Uint8Array>({
    transform(chunk, controller) {
      bytes += chunk.byteLength;
      if (bytes > maxBytes) controller.terminate();
      else controller.enqueue(chunk);
    },
  });
  const call = await new Response(request.body?.pipeThrough(limit)).json().catch(() => undefined);
  if (bytes > maxBytes) return refuse(413, `The body is larger than ${maxBytes} bytes.`);
  if (call === undefined) return refuse(400, "The body is not valid JSON.", A2A_ERROR_CODE.PARSE_ERROR);
  const isObject = typeof call === "object" && call !== null && !Array.isArray(call);
  return isObject ? (call as Record<string, unknown>) : refuse(400, "The body must be one JSON-RPC request.");
}

async function* framesOf(first: unknown, rest: AsyncIterable<unknown>, id: unknown): AsyncGenerator<string, void> {
  yield formatSSEEvent(first);
  try {
    for await (const each of rest) yield formatSSEEvent(each);
  } catch (error) {
    yield formatSSEEvent(failure(id, error));
  }
}

/** Takes a frame only when the reader asks, and fills a silence with comments, so that no proxy closes the stream. */
function eventStream(frames: AsyncGenerator<string, void>, gateway: Gateway, heartbeatMs: number): Response {
  const encoder = new TextEncoder();
  let heartbeat: ReturnType<typeof setInterval> | undefined;
  const body = new ReadableStream<Uint8Array>({
    async pull(controller) {
      heartbeat = setInterval(() => controller.enqueue(encoder.encode(":\n\n")), heartbeatMs);
      const { done, value } = await frames.next();
      clearInterval(heartbeat);
      if (!done) return controller.enqueue(encoder.encode(value));
      gateway.close();
      controller.close();
    },
    cancel() {
      clearInterval(heartbeat);
      gateway.close();
    },
  });
  return new Response(body, { headers: SSE_HEADERS });
}
