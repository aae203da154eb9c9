import type { ChatInput } from "isolane/client";
import { useCallback, useLayoutEffect, useRef, useState } from "react";
import type { Chat } from "../chat.ts";
import { Button } from "../ui/button.tsx";
import { Dialog } from "../ui/dialog.tsx";
import { type Losses, lossesAfter } from "./losses.ts";

/** An edit, or with no `input` a regeneration. */
interface Replacement {
  readonly messageId: string;
  readonly input?: ChatInput;
  readonly onTaken?: () => void;
}

export type Replace = (replacement: Replacement) => void;

function perform(chat: Chat, { messageId, input, onTaken }: Replacement): void {
  void (input ? chat.edit(messageId, input) : chat.regenerate(messageId));
  onTaken?.();
}

/** Both take back all that follows the message, so this asks first unless that is only its own answer. */
export function useReplace(chat: Chat) {
  const [asked, setAsked] = useState<Replacement>();
  // `replace` keeps its identity, so that settled turns need not render again.
  const latest = useRef(chat);
  useLayoutEffect(() => {
    latest.current = chat;
  });

  const replace: Replace = useCallback((replacement) => {
    const { laterMessages, calls } = lossesAfter(replacement.messageId, latest.current);
    if (laterMessages + calls.length > 0) setAsked(replacement);
    else perform(latest.current, replacement);
  }, []);

  const dialog = asked && (
    <Confirmation
      losses={lossesAfter(asked.messageId, chat)}
      onClose={() => setAsked(undefined)}
      onConfirm={() => {
        perform(chat, asked);
        setAsked(undefined);
      }}
    />
  );
  return { replace, dialog };
}

function Confirmation({ losses, onClose, onConfirm }: { losses: Losses; onClose: () => void; onConfirm: () => void }) {
  const { laterMessages: count, calls } = losses;
  return (
    <Dialog title="Replace all that follows?" onClose={onClose}>
      <p>
        This removes the answer{count > 0 && `, and ${count} later ${count > 1 ? "messages" : "message"} of yours`}.
      </p>
      {calls.length > 0 && (
        <ul>
          {calls.map(({ id, line }) => (
            <li key={id}>{line}</li>
          ))}
        </ul>
      )}
      <div className="row end">
        <Button onClick={onClose}>Cancel</Button>
        <Button className="primary" onClick={onConfirm}>
          Replace
        </Button>
      </div>
    </Dialog>
  );
}
