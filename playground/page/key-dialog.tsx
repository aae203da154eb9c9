import { useEffect, useRef, useState } from "react";
import { PROVIDERS, type Provider } from "../agent/catalog.ts";
import type { Account } from "../agent/providers.ts";

interface Props {
  account: Account | undefined;
  /** Gets `undefined` when the key is to be forgotten. */
  onSave: (account: Account | undefined) => void;
  onClose: () => void;
}

const blank = (provider: Provider): Account => ({ provider, model: PROVIDERS[provider].model });

export function KeyDialog({ account, onSave, onClose }: Props) {
  const dialog = useRef<HTMLDialogElement>(null);
  const [draft, setDraft] = useState(account ?? blank("openai"));
  useEffect(() => dialog.current?.showModal(), []);

  const field = (name: "model" | "apiKey" | "baseURL") => ({
    value: draft[name] ?? "",
    onChange: ({ target }: { target: HTMLInputElement }) => setDraft({ ...draft, [name]: target.value.trim() }),
  });

  function finish(saved: Account | undefined): void {
    onSave(saved);
    dialog.current?.close();
  }

  return (
    <dialog ref={dialog} onClose={onClose} aria-labelledby="key-title">
      <form
        onSubmit={(event) => {
          event.preventDefault();
          finish(draft);
        }}
      >
        <h2 id="key-title">Use your own key</h2>
        <p>
          The agent runs in this page, and your conversations stay in this browser. The key goes only to the provider,
          and is kept for this tab alone.
        </p>
        <label>
          Provider
          <select value={draft.provider} onChange={({ target }) => setDraft(blank(target.value as Provider))}>
            {Object.entries(PROVIDERS).map(([id, { name }]) => (
              <option key={id} value={id}>
                {name}
              </option>
            ))}
          </select>
        </label>
        <label>
          Model name <input required {...field("model")} />
        </label>
        <label>
          API key <input type="password" autoComplete="off" required={!draft.baseURL} {...field("apiKey")} />
        </label>
        <label>
          Base URL (optional) <input type="url" placeholder="http://localhost:11434/v1" {...field("baseURL")} />
        </label>
        <div className="row end">
          {account && (
            <button type="button" className="button" onClick={() => finish(undefined)}>
              Forget key
            </button>
          )}
          <button type="button" className="button" onClick={() => dialog.current?.close()}>
            Cancel
          </button>
          <button type="submit" className="button primary">
            Save
          </button>
        </div>
      </form>
    </dialog>
  );
}
