import type { ChatInput, ChatOptions } from "isolane/client";
import { useChat } from "isolane/react";
import type { App } from "../agent/assistant.ts";
import { Approval } from "./approval.tsx";
import { Composer } from "./composer.tsx";
import { Notices } from "./notices.tsx";
import { useStickToEnd } from "./scroll.ts";
import { Suggestions } from "./suggestions.tsx";
import { Turn, turnsOf } from "./turn.tsx";

const tools = { local_time: () => new Date().toLocaleString(undefined, { dateStyle: "full", timeStyle: "short" }) };

interface Props {
  options: ChatOptions<App>;
  demo: boolean;
  onSend: (title: string) => void;
}

export function Conversation({ options, demo, onSend }: Props) {
  const chat = useChat<App>({ ...options, tools, pollMs: 2000 });
  const { messages, pending, status } = chat;
  const { scroller, content, stick } = useStickToEnd();
  const busy = status === "running" || status === "reconnecting";

  function send(text: string, files: readonly File[] = []): void {
    const input: ChatInput = text ? [text, ...files] : files;
    onSend(text || (files[0]?.name ?? ""));
    stick();
    void chat.send(input);
  }

  return (
    <>
      <div className="scroller" ref={scroller}>
        <div className="thread" ref={content} role="log" aria-label="Messages" aria-busy={busy}>
          {messages.length === 0 && status === "idle" && <Suggestions demo={demo} onPick={send} />}
          {turnsOf(messages).map((turn, at, all) => (
            <Turn key={turn.asked.id} {...turn} chat={chat} settled={!busy || at < all.length - 1} />
          ))}
          {pending.map(
            ({ type, call }) => type === "approval" && <Approval key={call.id} call={call} actions={chat} />,
          )}
          <Notices chat={chat} />
        </div>
      </div>
      <Composer busy={busy} demo={demo} onSend={send} onStop={chat.stop} />
    </>
  );
}
