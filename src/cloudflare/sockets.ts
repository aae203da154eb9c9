import { after } from "../core/util/abort.ts";
import { type CorsOptions, listsOrigin } from "../server/cors.ts";
import type { Exchange, Protocol } from "../server/protocol.ts";
import { Refusal } from "../server/replies.ts";
import { type Namespace, openSocket } from "./link.ts";

export interface Socket {
  send(text: string): void;
  close(code?: number): void;
}

/** The part of a Durable Object's `ctx` that keeps WebSockets open while the object sleeps. */
export interface SocketState {
  acceptWebSocket(socket: Socket, tags: string[]): void;
  getWebSockets(tag: string): Socket[];
  getTags(socket: Socket): string[];
  setWebSocketAutoResponse(pair: unknown): void;
}

declare const WebSocketPair: new () => { 0: Socket; 1: Socket };
declare const WebSocketRequestResponsePair: new (request: string, response: string) => unknown;

const TAG = "isolane";
/** Changes within this time are told as one. */
const COALESCE_MS = 25;

/** The Worker's half: the route `/:id/socket`. */
export function socketProtocol(namespace: Namespace, cors: CorsOptions | undefined): Protocol {
  const upgrade = async ({ request, id, allow }: Exchange): Promise<Response> => {
    // A browser sends its cookies with a WebSocket from any site, and asks for no CORS header.
    const origin = request.headers.get("origin");
    if (origin !== null && origin !== new URL(request.url).origin && !(cors && listsOrigin(cors, origin))) {
      throw new Refusal(403, "forbidden", "Pages on this site may not watch this conversation.");
    }
    await allow("read");
    if (request.headers.get("upgrade")?.toLowerCase() === "websocket") return openSocket(namespace, id);
    throw new Refusal(426, "upgrade-required", "This route takes a WebSocket.", { upgrade: "websocket" });
  };
  return { routes: { "/socket": { GET: upgrade } } };
}

/** The object's half: pages that wait for a change. They are told that there is one, and nothing else. */
export class PageSockets {
  readonly #state: Partial<SocketState>;
  #willNotify = false;

  constructor(state: object) {
    this.#state = state;
  }

  accept(): Response {
    const state = this.#state as SocketState;
    const { 0: client, 1: server } = new WebSocketPair();
    state.acceptWebSocket(server, [TAG]);
    state.setWebSocketAutoResponse(new WebSocketRequestResponsePair("ping", "pong"));
    return new Response(null, { status: 101, webSocket: client } as ResponseInit);
  }

  owns(socket: unknown): boolean {
    return this.#state.getTags?.(socket as Socket).includes(TAG) ?? false;
  }

  notify(): void {
    if (this.#willNotify || this.#all().length === 0) return;
    this.#willNotify = true;
    after(COALESCE_MS, () => {
      this.#willNotify = false;
      for (const socket of this.#all()) unlessClosed(() => socket.send("changed"));
    });
  }

  /** Completes the closing handshake that a page began. */
  onClose(socket: unknown): void {
    unlessClosed(() => (socket as Socket).close(1000));
  }

  #all(): Socket[] {
    return this.#state.getWebSockets?.(TAG) ?? [];
  }
}

function unlessClosed(use: () => void): void {
  try {
    use();
  } catch {
    // The page has gone, and reads the conversation anew if it comes back.
  }
}
