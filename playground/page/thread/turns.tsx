import type { AssistantMessage, UserMessage } from "isolane";
import { type Chat, isBusy } from "../chat.ts";
import { useReplace } from "./rewind.tsx";
import { Turn } from "./turn.tsx";

interface Exchange {
  readonly asked?: UserMessage;
  readonly replies: AssistantMessage[];
}

/** Results are reached through their calls, and what is not stored yet is drawn from the outbox. */
function exchangesOf({ messages, outbox }: Chat): Exchange[] {
  const exchanges: Exchange[] = [];
  for (const message of messages) {
    if (message.role === "assistant") {
      if (exchanges.length === 0) exchanges.push({ replies: [] });
      exchanges.at(-1)?.replies.push(message);
    } else if (message.role === "user" && !outbox.some(({ id }) => id === message.id)) {
      exchanges.push({ asked: message, replies: [] });
    }
  }
  return exchanges;
}

export function Turns({ chat }: { chat: Chat }) {
  const { replace, dialog } = useReplace(chat);
  const callsOf = ({ content }: AssistantMessage) =>
    content.flatMap((part) => (part.type === "tool-call" && chat.calls[part.id]) || []);
  return (
    <>
      {exchangesOf(chat).map(({ asked, replies }, at, all) => (
        <Turn
          key={asked?.id ?? "earlier"}
          asked={asked}
          replies={replies}
          calls={replies.flatMap(callsOf)}
          omitted={asked && chat.omitted[asked.id]}
          settled={at < all.length - 1 || !isBusy(chat)}
          usage={asked && at === all.length - 1 ? chat.end?.usage : undefined}
          replace={replace}
          fileUrl={chat.fileUrl}
        />
      ))}
      {dialog}
    </>
  );
}
