import { useRef, useState } from "react";
import { Icon, IconButton } from "./icon.tsx";
import { TextBox } from "./text-box.tsx";

/** In base64 this is still within the server's limit on a request. */
const MAX_FILE_MB = 5;

interface Props {
  busy: boolean;
  demo: boolean;
  onSend: (text: string, files: readonly File[]) => void;
  onStop: () => void;
}

export function Composer({ busy, demo, onSend, onStop }: Props) {
  const [text, setText] = useState("");
  const [files, setFiles] = useState<readonly File[]>([]);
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
    if (!ready) return;
    onSend(text.trim(), files);
    setText("");
    setFiles([]);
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
          <TextBox
            label="Message"
            value={text}
            onChange={setText}
            onEnter={send}
            onEscape={() => busy && onStop()}
            onFiles={attach}
          />
          {busy && <IconButton icon="stop" label="Stop" className="primary" onClick={onStop} />}
          {(ready || !busy) && (
            <IconButton icon="send" label="Send" className="primary" disabled={!ready} onClick={send} />
          )}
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
        <small>
          {demo && "Scripted demo model. "}The travel tools{demo && " and the price"} are made up.
        </small>
      )}
    </div>
  );
}
