import { useChat } from "isolane/react";
import { useState } from "react";
import type { Assistant } from "../chat.ts";
import { clearDraft } from "../thread/draft.ts";
import { Button } from "../ui/button.tsx";
import { Dialog } from "../ui/dialog.tsx";
import type { Entry } from "./list.ts";
import type { OwnKey } from "./own-key.tsx";
import { useChatOptions } from "./places.ts";

interface Props {
  entry: Entry;
  model: string;
  ownKey: OwnKey;
  onDeleted: () => void;
  onClose: () => void;
}

/** Deletes through the conversation's chat, so that input which waits in its outbox goes too. */
export function DeleteDialog({ entry, model, ownKey, onDeleted, onClose }: Props) {
  const chat = useChat<Assistant>(useChatOptions(entry.id, model, ownKey.getAccount));
  const [problem, setProblem] = useState("");

  async function remove(): Promise<void> {
    const { error } = await chat.delete();
    if (error) return setProblem(error.message);
    clearDraft(entry.id);
    onDeleted();
    onClose();
  }

  return (
    <Dialog title="Delete this conversation?" onClose={onClose}>
      <p>“{entry.title}” and its files will be gone for good.</p>
      {problem && <p role="alert">{problem}</p>}
      <div className="row end">
        <Button onClick={onClose}>Cancel</Button>
        <Button className="primary" onClick={remove}>
          Delete
        </Button>
      </div>
    </Dialog>
  );
}
