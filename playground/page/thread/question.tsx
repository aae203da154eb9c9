import type { FilePart, Part } from "isolane";
import type { ChatInput } from "isolane/client";
import { useState } from "react";
import type { Actions } from "../chat.ts";
import { Button, IconButton } from "../ui/button.tsx";
import { TextBox } from "../ui/text-box.tsx";
import { Attachment } from "./attachment.tsx";

interface Props {
  content: readonly Part[];
  fileUrl: Actions["fileUrl"];
  /** `onTaken` closes the editor. Without `onEdit`, the message cannot be edited. */
  onEdit?: (input: ChatInput, onTaken: () => void) => void;
}

/** A user's message, which can be edited in place. */
export function Question({ content, fileUrl, onEdit }: Props) {
  const [draft, setDraft] = useState<string>();
  const files = content.filter((part): part is FilePart => part.type === "file");
  const text = content.map((part) => (part.type === "text" ? part.text : "")).join("");
  const close = () => setDraft(undefined);

  function save(): void {
    if (draft?.trim()) onEdit?.([draft.trim(), ...files], close);
  }

  if (draft !== undefined) {
    return (
      <div className="box">
        <TextBox
          label="Edit your message"
          value={draft}
          focusOnTouch
          onChange={setDraft}
          onEnter={save}
          onEscape={close}
        />
        <div className="row end">
          <Button onClick={close}>Cancel</Button>
          <Button className="primary" disabled={!draft.trim() || !onEdit} onClick={save}>
            Save and send
          </Button>
        </div>
      </div>
    );
  }
  return (
    <div className="question">
      {onEdit && <IconButton icon="edit" label="Edit" onClick={() => setDraft(text)} />}
      <div className="bubble">
        {files.map((file, at) => (
          // biome-ignore lint/suspicious/noArrayIndexKey: a message's parts never move
          <Attachment key={at} file={file} fileUrl={fileUrl} />
        ))}
        {text}
      </div>
    </div>
  );
}
