import type { State } from "./state.ts";
import type { Transport } from "./transport.ts";
import type { ChatOptions } from "./types.ts";
import type { Watcher } from "./watcher.ts";

/** The longest time between two polls while a background call is at work. */
const BUSY_POLL_MS = 1000;
const HEARTBEAT_MS = 30_000;
const LONGEST_RETRY_MS = 300_000;

type Socket =
  | { readonly phase: "down"; readonly retryAt: number }
  | { readonly phase: "connecting"; readonly socket?: WebSocket }
  | { readonly phase: "open"; readonly socket: WebSocket; pingAt: number; answered: boolean };

/** Tells an idle chat of news: through a WebSocket while one is open, and otherwise by polling. */
export class Poller {
  readonly #state: State;
  readonly #transport: Transport;
  readonly #watcher: Watcher;
  readonly #options: () => ChatOptions;
  #timer: ReturnType<typeof setInterval> | undefined;
  #socket: Socket = { phase: "down", retryAt: 0 };
  #failures = 0;
  readonly #pollMs: number;
  #sincePollMs = 0;

  constructor(state: State, transport: Transport, watcher: Watcher, options: () => ChatOptions) {
    this.#state = state;
    this.#transport = transport;
    this.#watcher = watcher;
    this.#options = options;
    this.#pollMs = options().pollMs ?? 3000;
  }

  /** It runs only while someone is listening, so that a script which is done can exit. */
  update(): void {
    if (this.#state.listeners.size > 0) {
      this.#timer ??= setInterval(() => this.#tick(), Math.min(this.#pollMs, BUSY_POLL_MS));
      return;
    }
    clearInterval(this.#timer);
    this.#timer = undefined;
    this.#disconnect(0);
  }

  #tick(): void {
    const socket = this.#socket;
    if (socket.phase === "open" && socket.pingAt <= Date.now()) {
      const { answered } = socket;
      socket.answered = false;
      socket.pingAt = Date.now() + HEARTBEAT_MS;
      if (answered) socket.socket.send("ping");
      else this.#disconnect();
    }
    // The tab that runs the session may have been closed.
    if (this.#state.running) this.#transport.recover?.(true).catch(() => {});
    if (globalThis.document?.hidden) return;
    const isWanted = (this.#options() as { socket?: unknown }).socket && this.#state.supports("socket");
    if (isWanted && socket.phase === "down" && socket.retryAt <= Date.now()) void this.#connect();
    this.#pollIfDue(socket.phase === "open");
  }

  #pollIfDue(hasSocket: boolean): void {
    const { background, running, outage } = this.#state;
    const isAtWork = background.some(({ state }) => state === "running" || state === "queued");
    this.#sincePollMs += Math.min(this.#pollMs, BUSY_POLL_MS);
    if (!isAtWork && this.#sincePollMs < this.#pollMs) return;
    this.#sincePollMs = 0;
    if (running && !outage && background[0]) this.#watcher.readStatus().catch(() => {});
    else if (isAtWork || !hasSocket || outage || this.#watcher.missedPoll) this.#watcher.poll();
  }

  async #connect(): Promise<void> {
    const attempt: Socket = { phase: "connecting" };
    this.#socket = attempt;
    const socket = await this.#transport.openSocket?.().catch(() => undefined);
    if (this.#socket !== attempt) return socket?.close();
    if (!socket) return this.#disconnect();
    this.#socket = { phase: "connecting", socket };
    const open: Socket = { phase: "open", socket, pingAt: Date.now() + HEARTBEAT_MS, answered: true };
    const onOpen = (): void => {
      this.#socket = open;
      this.#watcher.poll(true);
    };
    socket.onopen = onOpen;
    socket.onclose = socket.onerror = () => this.#disconnect();
    socket.onmessage = ({ data }) => {
      open.answered = true;
      this.#failures = 0;
      if (data === "changed") this.#watcher.poll(true);
    };
    if (socket.readyState === 1) onOpen();
  }

  #disconnect(pauseMs = Math.min(1000 * 2 ** this.#failures++, LONGEST_RETRY_MS)): void {
    const socket = this.#socket.phase === "down" ? undefined : this.#socket.socket;
    this.#socket = { phase: "down", retryAt: Date.now() + pauseMs };
    if (!socket) return;
    socket.onopen = socket.onclose = socket.onmessage = null;
    socket.onerror = () => {};
    socket.close();
  }
}
