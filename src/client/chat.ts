import type { IfNamed, SomeAgent, UnlessAgent } from "./agent-types.ts";
import { controlsOf } from "./controls.ts";
import { agentError } from "./errors.ts";
import { fileUrls } from "./file-urls.ts";
import { httpTransport } from "./http.ts";
import { hostOf, localTransport } from "./local.ts";
import { Poller } from "./poller.ts";
import { Sender } from "./sender.ts";
import { State } from "./state.ts";
import type { AgentChatOptions, ChatClient, ChatOptions, LocalOptions, ServedOptions } from "./types.ts";

/**
 * A live view of one conversation, on a server or in this page, with the actions of a chat app. Name the agent's
 * type to have its calls and output typed.
 *
 * @example
 * const support = chat<typeof assistant>({ url: "/chat", id: "order-17", storage: localStorage });
 * support.subscribe(draw);
 * await support.send("Where is my parcel?");
 */
export function chat<A extends SomeAgent = never>(options: IfNamed<A, AgentChatOptions<A>>): ChatClient<A>;
export function chat<App = unknown>(options: ChatOptions<App> & UnlessAgent<App>): ChatClient;
export function chat(options: ChatOptions): ChatClient {
  return openChat(() => options);
}

export function openChat(options: () => ChatOptions): ChatClient {
  const { url, id, session, limit = 1 } = options() ?? {};
  if (session ? !hostOf(session) : url === undefined || !id) {
    throw agentError("config", "A chat needs { url, id } or { session }.");
  }
  if (!Number.isInteger(limit) || limit < 1) throw agentError("config", '"limit" must be a whole number above 0.');
  const transport = session
    ? localTransport(options as () => LocalOptions<unknown>)
    : httpTransport(options as () => ServedOptions);
  const state = new State(() => options().storage, session?.id ?? `${String(url).replace(/\/$/, "")}/${id}`);
  const sender = new Sender(state, transport, options);
  const poller = new Poller(state, transport, sender.watcher, options);
  const files = fileUrls(transport);

  // What an earlier page left in the storage.
  for (const entry of state.outbox.entries) {
    if (entry.state === "failed") continue;
    void (entry.steer ? sender.settled().then(() => sender.steer(entry.id)) : sender.send(entry.id));
  }

  const page = globalThis.document as Document | undefined;
  const onReturn = (): unknown => page?.hidden || sender.wake();
  page?.addEventListener("visibilitychange", onReturn);

  return {
    ...controlsOf(state, transport, sender),
    fileUrl: files.get,
    get snapshot() {
      return state.getSnapshot();
    },
    getSnapshot: state.getSnapshot,
    subscribe(listener) {
      state.listeners.add(listener);
      poller.update();
      return () => {
        state.listeners.delete(listener);
        poller.update();
      };
    },
    close() {
      state.listeners.clear();
      poller.update();
      page?.removeEventListener("visibilitychange", onReturn);
      sender.watcher.close();
      files.revoke();
    },
  };
}
