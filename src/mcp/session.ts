import { Client, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";
import type { Http } from "./http.ts";
import type { ServerConfig } from "./options.ts";
import { NO_TIMEOUT } from "./timeout.ts";

/** One MCP session. */
export interface McpSession {
  readonly client: Client;
  readonly transport: StreamableHTTPClientTransport;
  /** Cancellations on their way, which closing the transport would cut off. */
  readonly cancellations: Promise<unknown>[];
  readonly connect: (signal: AbortSignal) => Promise<void>;
}

export function createSession(config: ServerConfig, url: URL, http: Http): McpSession {
  const client = new Client(
    { name: "isolane", version: "1" },
    {
      versionNegotiation: { mode: config.legacy ? "legacy" : "auto" },
      // The SDK would answer a request for more input by sending the call a second time.
      inputRequired: { autoFulfill: false },
      // Results are checked in result.ts. The SDK's default on Node and Deno generates code.
      jsonSchemaValidator: {
        getValidator: () => (data) => ({ valid: true, data: data as never, errorMessage: undefined }),
      },
    },
  );
  const transport = new StreamableHTTPClientTransport(url, { fetch: http.fetch });
  const cancellations: Promise<unknown>[] = [];
  const streams = new Map<unknown, AbortController>();
  const send = transport.send.bind(transport);

  transport.send = (message, options) => {
    if (!("method" in message)) return send(message, options);
    if ("id" in message) {
      const { id } = message;
      const controller = new AbortController();
      streams.set(id, controller);
      // Fails a request whose stream ends with no answer, where the SDK would wait for ever. After an answer it is ignored.
      const onRequestStreamEnd = (): void => {
        const words = `its reply was cut off, or is over maxResponseBytes (${config.maxResponseBytes})`;
        transport.onmessage?.({ jsonrpc: "2.0", id, error: { code: -32603, message: words } });
      };
      const requestSignal = options?.requestSignal ?? controller.signal;
      return send(message, { ...options, requestSignal, onRequestStreamEnd });
    }
    const sent = send(message, options);
    if (message.method === "notifications/cancelled") {
      // A server without sessions cannot match the notice to its call, and learns only from the closed stream.
      cancellations.push(sent.catch(() => {}).then(() => streams.get(message.params?.requestId)?.abort()));
    }
    return sent;
  };

  async function connect(signal: AbortSignal): Promise<void> {
    await client.connect(transport, { signal, timeout: NO_TIMEOUT });
    const receive = transport.onmessage;
    transport.onmessage = (message) => {
      if (!("method" in message)) streams.delete(message.id);
      receive?.(message);
    };
  }

  return { client, transport, cancellations, connect };
}
