import { Client, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";
import { noop } from "../core/util/abort.ts";
import type { Http } from "./http.ts";
import type { Remote } from "./options.ts";

/** The SDK's own timeouts are set to this, so that the limits in the options are the only ones. */
export const NEVER = 2 ** 31 - 1;

/** One MCP session. */
export interface Link {
  readonly client: Client;
  readonly transport: StreamableHTTPClientTransport;
  /** Cancellations on their way, which closing the transport would cut off. */
  readonly farewells: Promise<unknown>[];
  readonly connect: (signal: AbortSignal) => Promise<void>;
}

export function newLink(remote: Remote, url: URL, http: Http): Link {
  const client = new Client(
    { name: "isolane", version: "1" },
    {
      versionNegotiation: { mode: remote.legacy ? "legacy" : "auto" },
      // Fulfilling a request for more input means sending the call again.
      inputRequired: { autoFulfill: false },
      // Results are checked in result.ts. The SDK's default on Node and Deno generates code.
      jsonSchemaValidator: {
        getValidator: () => (data) => ({ valid: true, data: data as never, errorMessage: undefined }),
      },
    },
  );
  const transport = new StreamableHTTPClientTransport(url, { fetch: http.fetch });
  const farewells: Promise<unknown>[] = [];
  const streams = new Map<unknown, AbortController>();
  const send = transport.send.bind(transport);

  transport.send = (message, options) => {
    if (!("method" in message)) return send(message, options);
    if ("id" in message) {
      const { id } = message;
      const controller = new AbortController();
      streams.set(id, controller);
      // The SDK would wait out its timeout for an answer that can no longer come. It ignores this after a real one.
      const onRequestStreamEnd = (): void => {
        const words = `its reply was cut off, or is over maxResponseBytes (${remote.maxResponseBytes})`;
        transport.onmessage?.({ jsonrpc: "2.0", id, error: { code: -32603, message: words } });
      };
      const requestSignal = options?.requestSignal ?? controller.signal;
      return send(message, { ...options, requestSignal, onRequestStreamEnd });
    }
    const sent = send(message, options);
    if (message.method === "notifications/cancelled") {
      // A server without sessions cannot match the notice to its call, and learns only from the closed stream.
      farewells.push(sent.catch(noop).then(() => streams.get(message.params?.requestId)?.abort()));
    }
    return sent;
  };

  async function connect(signal: AbortSignal): Promise<void> {
    await client.connect(transport, { signal, timeout: NEVER });
    const receive = transport.onmessage;
    transport.onmessage = (message) => {
      if (!("method" in message)) streams.delete(message.id);
      receive?.(message);
    };
  }

  return { client, transport, farewells, connect };
}
