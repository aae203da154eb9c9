import { useInsertionEffect, useMemo, useSyncExternalStore } from "react";
import type { IfNamed, SomeAgent, UnlessAgent } from "../client/agent-types.ts";
import { State } from "../client/state.ts";
import type { AgentChatOptions, ChatControls, ChatOptions, ChatState } from "../client/types.ts";
import { chatOf, join, leave, type User } from "./shared.ts";

const names = [
  "send",
  "stop",
  "steer",
  "approve",
  "deny",
  "answer",
  "edit",
  "regenerate",
  "retry",
  "carryOn",
  "withdraw",
  "loadOlder",
  "delete",
  "cancel",
  "fileUrl",
] as const satisfies (keyof ChatControls)[];

/**
 * A chat's snapshot with its actions. Components that name the same conversation share one chat and one stream.
 *
 * @example
 * const { messages, status, send, stop } = useChat({ url: "/chat", id });
 */
export function useChat<A extends SomeAgent = never>(
  options: IfNamed<A, AgentChatOptions<A>>,
): ChatState<A> & ChatControls<A>;
export function useChat<App = unknown>(options: ChatOptions<App> & UnlessAgent<App>): ChatState & ChatControls;
export function useChat(options: ChatOptions): ChatState & ChatControls {
  // By the session's id, so that one which is made anew in each render does not reopen the chat.
  const name = `${options.url} ${options.id ?? options.session?.id}`;
  // biome-ignore lint/correctness/useExhaustiveDependencies: other options are kept current by the effect below
  const { user, subscribe, read, initial, actions } = useMemo(() => bind(options.session ?? name, options), [name]);
  // Before any other effect, which might send.
  useInsertionEffect(() => {
    user.options = options;
  });
  return { ...useSyncExternalStore(subscribe, read, initial), ...actions };
}

function bind(key: unknown, options: ChatOptions) {
  const user: User = { key, options };
  const initial = new State().getSnapshot;
  let mounted = false;

  // An action may outlive its component, and then holds the chat open only for itself.
  const act =
    (name: keyof ChatControls) =>
    (...args: unknown[]) =>
      (join(user)[name] as (...args: unknown[]) => Promise<unknown>)(...args).finally(() => mounted || leave(user));

  return {
    user,
    initial,
    read: () => chatOf(user)?.snapshot ?? initial(),
    actions: Object.fromEntries(names.map((name) => [name, act(name)])) as unknown as ChatControls,
    subscribe(listener: () => void) {
      const unsubscribe = join(user).subscribe(listener);
      mounted = true;
      return () => {
        mounted = false;
        unsubscribe();
        leave(user);
      };
    },
  };
}
