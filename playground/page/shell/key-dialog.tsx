import { useState } from "react";
import { PROVIDERS, type Provider } from "../../agent/catalog.ts";
import type { Account } from "../../agent/providers.ts";
import { Button } from "../ui/button.tsx";
import { Dialog } from "../ui/dialog.tsx";

interface Props {
  /** In a tab with no key yet, the rest of what was last saved. */
  account: Account | undefined;
  hasKey: boolean;
  /** Gets `undefined` when the key is to be forgotten. */
  onSave: (account: Account | undefined) => void;
  onClose: () => void;
}

const blank = (provider: Provider): Account => ({ provider, model: PROVIDERS[provider].model });

export function KeyDialog({ account, hasKey, onSave, onClose }: Props) {
  const [draft, setDraft] = useState(account ?? blank("openai"));

  const field = (name: "model" | "apiKey" | "baseURL") => ({
    value: draft[name] ?? "",
    onChange: ({ target }: { target: HTMLInputElement }) => setDraft({ ...draft, [name]: target.value.trim() }),
  });

  return (
    <Dialog title="Use your own key" onClose={onClose}>
      <form
        onSubmit={(event) => {
          event.preventDefault();
          onSave(draft);
        }}
      >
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
          {hasKey && <Button onClick={() => onSave(undefined)}>Forget key</Button>}
          <Button onClick={onClose}>Cancel</Button>
          <Button type="submit" className="primary">
            Save
          </Button>
        </div>
      </form>
    </Dialog>
  );
}
