import { useRef, useState } from "react";
import { IconButton } from "../ui/button.tsx";
import { Icon } from "../ui/icon.tsx";
import { TextBox } from "../ui/text-box.tsx";
import { clearDraft, saveDraft, useDraft } from "./draft.ts";

/** In base64 this is still within the server's limit on a request. */
const MAX_FILE_MB = 5;

interface Props {
  draftKey: string;
  busy: boolean;
  note: string;
  /** False leaves the draft in the box. */
  onSend: (text: string, files: readonly File[]) => boolean;
  onStop: () => void;
}

export function Composer({ draftKey, busy, note, onSend, onStop }: Props) {
  const { text, files } = useDraft(draftKey);
  const setText = (text: string) => saveDraft(draftKey, { text, files });
  const setFiles = (files: readonly File[]) => saveDraft(draftKey, { text, files });
  const [tooBig, setTooBig] = useState(false);
  const picker = useRef<HTMLInputElement>(null);
  const ready = text.trim() !== "" || files.length > 0;

  function attach(added: readonly File[]): void {
    const all = [...files, ...added];
    const fits = all.reduce((bytes, { size }) => bytes + size, 0) <= MAX_FILE_MB * 1e6;
    setTooBig(!fits);
    if (fits) setFiles(all);
  }

  function send(): void {
    if (!ready || !onSend(text.trim(), files)) return;
    clearDraft(draftKey);
    setTooBig(false);
  }

  return (
    <div className="composer">
      <fieldset
        className="box"
        onDragOver={(event) => event.preventDefault()}
        onDrop={(event) => {
          if (event.dataTransfer.files.length > 0) event.preventDefault();
          attach([...event.dataTransfer.files]);
        }}
      >
        {files.length > 0 && (
          <div className="row">
            {files.map((file, at) => (
              // biome-ignore lint/suspicious/noArrayIndexKey: two files may have one name
              <span className="chip" key={at}>
                <Icon icon="file" /> {file.name}
                <IconButton
                  icon="close"
                  label={`Remove ${file.name}`}
                  onClick={() => setFiles(files.toSpliced(at, 1))}
                />
              </span>
            ))}
          </div>
        )}
        <div className="entry">
          <IconButton icon="attach" label="Attach files" onClick={() => picker.current?.click()} />
          <TextBox label="Message" value={text} onChange={setText} onEnter={send} onFiles={attach} />
          {/* Send keeps its place, so that a double click on it cannot land on Stop. */}
          {busy && <IconButton icon="stop" label="Stop" className="primary" onClick={onStop} />}
          <IconButton icon="send" label="Send" className="primary" disabled={!ready} onClick={send} />
        </div>
        <input
          ref={picker}
          type="file"
          hidden
          multiple
          accept="image/png,image/jpeg,image/gif,image/webp,application/pdf,text/plain"
          onChange={({ target }) => {
            attach([...(target.files ?? [])]);
            target.value = "";
          }}
        />
      </fieldset>
      {tooBig ? (
        <small role="alert">A message can carry at most {MAX_FILE_MB} MB of files.</small>
      ) : (
        <small>{note}</small>
      )}
    </div>
  );
}
