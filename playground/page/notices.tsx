import { textOf } from "isolane";
import type { ChatActions, ChatSnapshot } from "isolane/client";

/** What the messages do not say: that work is going on, and what went wrong. */
export function Notices({ chat }: { chat: ChatSnapshot & ChatActions }) {
  const { status, error, end, unsent, messages } = chat;
  if (status === "reconnecting") return <small role="status">The connection was lost. Reconnecting…</small>;
  if (error || unsent.length > 0) {
    const runFailed = unsent.length === 0 && end?.status === "failed" && error === end.error;
    return (
      <div className="card problem" role="alert">
        <p>{error?.message ?? "This was not sent."}</p>
        {unsent.map((message) => (
          <blockquote key={message.id}>{textOf(message) || "An attachment"}</blockquote>
        ))}
        <button type="button" className="button" onClick={() => (runFailed ? chat.regenerate() : chat.retry())}>
          Try again
        </button>
      </div>
    );
  }
  if (status === "running" && messages.at(-1)?.role !== "assistant") {
    return <span className="working" role="status" aria-label="Working" />;
  }
  if (end?.limit && end.limit !== "length") return <small>The run reached its {end.limit} limit.</small>;
  return end?.status === "aborted" && messages.at(-1)?.role === "user" && <small>Stopped before any answer.</small>;
}
