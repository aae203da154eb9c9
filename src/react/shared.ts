import { openChat } from "../client/chat.ts";
import type { ChatClient, ChatOptions } from "../client/types.ts";

/** One component's hold on a chat. */
export interface User {
  /** A session, or a URL with an id. */
  readonly key: unknown;
  options: ChatOptions;
}

interface Shared {
  readonly chat: ChatClient;
  readonly users: Set<User>;
}

/** Filled by effects and actions and never by a render, so on a server it stays empty. */
const chats = /* @__PURE__ */ new Map<unknown, Shared>();

export function chatOf({ key }: User): ChatClient | undefined {
  return chats.get(key)?.chat;
}

/** Opens the chat if no one has. Where its users' options differ, those of the last to join or act prevail. */
export function join(user: User): ChatClient {
  const shared = chats.get(user.key);
  const users = shared?.users ?? new Set();
  users.delete(user);
  users.add(user);
  const options = (): ChatOptions => Object.assign({}, user.options, ...[...users].map(({ options }) => options));
  const chat = shared?.chat ?? openChat(options);
  chats.set(user.key, { chat, users });
  return chat;
}

export function leave(user: User): void {
  const shared = chats.get(user.key);
  shared?.users.delete(user);
  // StrictMode unmounts and mounts again within one tick.
  queueMicrotask(() => {
    if (shared?.users.size !== 0 || chatOf(user) !== shared.chat) return;
    chats.delete(user.key);
    shared.chat.close();
  });
}
