import { type AssistantMessage, type Message, textOf, type UserMessage } from "isolane";
import type { ChatActions, ChatSnapshot } from "isolane/client";
import { useState } from "react";
import { IconButton } from "./icon.tsx";
import { Question } from "./question.tsx";
import { Reply } from "./reply.tsx";
import { usageLine } from "./usage.ts";

/** A user's message and the replies to it. Results are reached through their calls. */
interface Exchange {
  asked: UserMessage;
  replies: AssistantMessage[];
}

export function turnsOf(messages: readonly Message[]): Exchange[] {
  const turns: Exchange[] = [];
  for (const message of messages) {
    if (message.role === "user") turns.push({ asked: message, replies: [] });
    if (message.role === "assistant") turns.at(-1)?.replies.push(message);
  }
  return turns;
}

export function Turn({
  asked,
  replies,
  chat,
  settled,
}: Exchange & { chat: ChatSnapshot & ChatActions; settled: boolean }) {
  return (
    <article>
      <Question message={asked} onEdit={chat.edit} />
      {replies.map((reply) => (
        <Reply key={reply.id} message={reply} calls={chat.calls} />
      ))}
      {settled && replies.at(-1)?.finish && !replies.some((reply) => isWaiting(reply, chat)) && (
        <footer className="row">
          <Copy text={replies.map(textOf).join("\n\n").trim()} />
          <IconButton icon="again" label="Regenerate" onClick={() => chat.regenerate(asked.id)} />
          <small>{usageLine(replies)}</small>
        </footer>
      )}
    </article>
  );
}

function isWaiting({ content }: AssistantMessage, { calls }: ChatSnapshot): boolean {
  return content.some((part) => part.type === "tool-call" && calls[part.id]?.state === "pending");
}

function Copy({ text }: { text: string }) {
  const [copied, setCopied] = useState(false);
  async function copy(): Promise<void> {
    await navigator.clipboard.writeText(text);
    setCopied(true);
    setTimeout(setCopied, 1500, false);
  }
  return <IconButton icon={copied ? "done" : "copy"} label={copied ? "Copied" : "Copy"} onClick={copy} />;
}
