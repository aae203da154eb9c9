import type { UserMessage } from "../core/types/messages.ts";
import { newId } from "../core/util/id.ts";
import type { SessionAnswer } from "../session/session.ts";
import type { IfNamed, SomeAgent } from "./agent-types.ts";
import { deliver } from "./delivery.ts";
import { configError, faultOf } from "./failure.ts";
import { httpLink } from "./http.ts";
import { partsOf } from "./input.ts";
import type { Link } from "./link.ts";
import { hostOf, localLink } from "./local.ts";
import { runPageTools } from "./page-tools.ts";
import { newState, type Parcel, unanswered } from "./state.ts";
import type {
  AgentChatOptions,
  Chat,
  ChatClient,
  ChatInput,
  ChatOptions,
  ChatSnapshot,
  LocalOptions,
  ServedOptions,
} from "./types.ts";
import { watcher } from "./watch.ts";

/** A live view of one conversation, on a server or in this page, with the actions of a chat app. */
export function chat<A extends SomeAgent = never>(options: IfNamed<A, AgentChatOptions<A>>): ChatClient<A>;
export function chat<App = unknown>(options: ChatOptions<App>): ChatClient;
export function chat(options: ChatOptions): Chat {
  return openChat(() => options);
}

export function openChat(options: () => ChatOptions): Chat {
  const { url, id, session, pollMs = 3000 } = options() ?? {};
  if (session ? !hostOf(session) : url === undefined || !id)
    throw configError("A chat needs { url, id } or { session }.");
  const link: Link = session
    ? localLink(options as () => LocalOptions<unknown>)
    : httpLink(options as () => ServedOptions);
  const state = newState();
  const { outbox, listeners, set, getSnapshot } = state;
  const { watch, poll, rested, close } = watcher(state, link, answerWaiting);
  const begun = new Set<string>();
  /** Fires on a stop, and is then replaced. */
  let stopping = new AbortController();
  let timer: ReturnType<typeof setInterval> | undefined;

  const fail = (error: unknown): void => set({ error: faultOf(error) });

  function action<Args extends unknown[]>(work: (...args: Args) => unknown) {
    return async (...args: Args): Promise<ChatSnapshot> => {
      set({ error: undefined });
      try {
        await work(...args);
      } catch (error) {
        fail(error);
      }
      state.flush();
      return getSnapshot();
    };
  }

  /** Shows the parcel as on its way, and gives the work of delivering it. */
  function post(parcel: Parcel, { signal } = stopping): () => Promise<void> {
    parcel.failed = false;
    outbox.add(parcel);
    set();
    return () => deliver(state, link, watch, parcel, signal);
  }

  /** Work that begins a run waits for the one before it, so that there is one stream, and sends keep their order. */
  function inTurn(work: () => Promise<void>): Promise<void> {
    queue = queue.then(rested).then(work);
    return queue.then(rested);
  }

  async function answerWaiting(ours?: unknown): Promise<void> {
    if (ours) await runPageTools(state, options(), begun, stopping.signal);
    const { held, pending } = state;
    // A decision goes at once. Results wait for the last of them, as the model does.
    const due =
      held.some((answer) => "approved" in answer) || unanswered(pending, held).every(({ type }) => type !== "result");
    if (!held[0] || !due) return;
    set({ held: [] });
    return post({ key: newId(), answers: held })();
  }

  function hold(answer: SessionAnswer): Promise<void> {
    set({ held: state.held.concat(answer) });
    return inTurn(answerWaiting);
  }

  async function send(input: ChatInput, messageId?: string): Promise<void> {
    const current = stopping;
    const key = newId();
    const message: UserMessage = { id: key, role: "user", content: await partsOf(input) };
    for (const each of outbox) if (each.failed) outbox.delete(each);
    const work = post({ key, message, messageId }, current);
    if (messageId && state.running) await link.stop().catch(fail);
    return inTurn(work);
  }

  /** Replaces the user's message at or before the one with this id. A click's event counts as no id. */
  const resend = action((id?: unknown, input?: ChatInput) => {
    const { messages } = state.read();
    const upTo = typeof id === "string" ? messages.findIndex((each) => each.id === id) : Infinity;
    const found = messages.findLast(({ role }, at) => role === "user" && at <= upTo);
    if (!found) throw configError("There is no such message.");
    return send(input ?? (found.content as ChatInput), found.id);
  });

  /** A page that was hidden may have lost its connection, or the tab that was running its session. */
  async function wake(): Promise<void> {
    await link.recover?.().catch(fail);
    void watch();
  }

  /** Polls only while someone is listening, so that a script which is done can exit. */
  function pace(): void {
    clearInterval(timer);
    if (listeners.size) timer = setInterval(() => page?.hidden || poll(), pollMs);
  }

  let queue: Promise<unknown> = wake();
  const page = globalThis.document as Document | undefined;
  const onReturn = (): unknown => page?.hidden || wake();
  page?.addEventListener("visibilitychange", onReturn);

  return {
    send: action((input) => send(input)),
    edit: resend,
    regenerate: resend,
    approve: action((callId, more) => hold({ ...more, callId, approved: true })),
    deny: action((callId, reason) => hold({ callId, approved: false, reason })),
    answer: action((callId, result = null) => hold({ callId, result })),
    steer: action(async (input) => link.steer(await partsOf(input))),
    stop: action(async () => {
      stopping.abort();
      stopping = new AbortController();
      set({ held: [] });
      await link.stop();
      return inTurn(answerWaiting);
    }),
    retry: action(() => Promise.all([watch(), ...[...outbox].map((parcel) => parcel.failed && inTurn(post(parcel)))])),
    get snapshot() {
      return getSnapshot();
    },
    getSnapshot,
    subscribe(listener) {
      listeners.add(listener);
      pace();
      return () => {
        listeners.delete(listener);
        pace();
      };
    },
    close() {
      listeners.clear();
      pace();
      page?.removeEventListener("visibilitychange", onReturn);
      close();
    },
  };
}
