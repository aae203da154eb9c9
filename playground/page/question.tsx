import { type FilePart, textOf, type UserMessage } from "isolane";
import type { ChatActions } from "isolane/client";
import { memo, useState } from "react";
import { Icon, IconButton } from "./icon.tsx";
import { TextBox } from "./text-box.tsx";

/** A user's message, which can be edited in place. */
export const Question = memo(({ message, onEdit }: { message: UserMessage; onEdit: ChatActions["edit"] }) => {
  const [draft, setDraft] = useState<string>();
  const files = message.content.filter((part) => part.type === "file");
  const text = textOf(message);

  function save(): void {
    if (draft?.trim()) void onEdit(message.id, [draft, ...files]);
    setDraft(undefined);
  }

  if (draft !== undefined) {
    return (
      <div className="box">
        <TextBox
          label="Edit your message"
          value={draft}
          onChange={setDraft}
          onEnter={save}
          onEscape={() => setDraft(undefined)}
        />
        <div className="row end">
          <button type="button" className="button" onClick={() => setDraft(undefined)}>
            Cancel
          </button>
          <button type="button" className="button primary" disabled={!draft.trim()} onClick={save}>
            Save and send
          </button>
        </div>
      </div>
    );
  }
  return (
    <div className="question">
      <IconButton icon="edit" label="Edit" onClick={() => setDraft(text)} />
      <div className="bubble">
        {files.map((file, at) => (
          // biome-ignore lint/suspicious/noArrayIndexKey: a message's parts never move
          <Attachment key={at} file={file} />
        ))}
        {text}
      </div>
    </div>
  );
});

/** Only an image that is in the message itself is drawn. A remote one is never fetched. */
export function Attachment({ file: { url, name, mediaType } }: { file: FilePart }) {
  if (url.startsWith("data:image/")) return <img className="attachment" src={url} alt={name ?? "An image"} />;
  return (
    <span className="attachment chip">
      <Icon icon="file" /> {name ?? mediaType}
    </span>
  );
}
