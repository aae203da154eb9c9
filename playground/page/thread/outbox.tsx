import type { ChatInput, OutboxItem } from "isolane/client";
import type { Chat } from "../chat.ts";
import { Button } from "../ui/button.tsx";
import { Question } from "./question.tsx";

const labels = { waiting: "Waiting to be sent", sending: "Sending…", failed: "Not sent" };

/** A message that the server has not stored yet. It stays until it is delivered or withdrawn. */
export function Unsent({ item: { id, input, state, replaces }, chat }: { item: OutboxItem; chat: Chat }) {
  function edit(changed: ChatInput, onTaken: () => void): void {
    void chat.edit(id, changed);
    onTaken();
  }

  return (
    <div className="unsent" data-state={state}>
      <Question
        content={typeof input === "string" ? [{ type: "text", text: input }] : input}
        fileUrl={chat.fileUrl}
        onEdit={state === "sending" ? undefined : edit}
      />
      <div className="row end">
        <small>
          {labels[state]}
          {replaces && " (replaces an earlier message)"}
        </small>
        {(state !== "sending" || chat.waiting?.on === "retry") && (
          <Button onClick={() => chat.withdraw(id)}>Withdraw</Button>
        )}
      </div>
    </div>
  );
}
