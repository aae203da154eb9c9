import { useRef, useState } from "react";
import type { Account } from "../../agent/providers.ts";
import { readStored, useStored } from "../ui/stored.ts";
import { KeyDialog } from "./key-dialog.tsx";

/** The visitor's own provider. The key is in session storage, and goes with the tab. Other tabs get all but the key. */
export function useOwnKey() {
  const [account, setAccount] = useStored<Account>("sessionStorage", "account");
  const [settings, setSettings] = useStored<Account>("localStorage", "account");
  const [asking, setAsking] = useState(false);
  const askers = useRef<((saved: Account | undefined) => void)[]>([]);

  /** Opens the dialog, and gives what was saved in it. */
  function ask(): Promise<Account | undefined> {
    setAsking(true);
    return new Promise((resolve) => askers.current.push(resolve));
  }

  function close(saved?: Account): void {
    setAsking(false);
    for (const resolve of askers.current.splice(0)) resolve(saved);
  }

  function save(saved: Account | undefined): void {
    setAccount(() => saved);
    if (saved) setSettings(() => ({ ...saved, apiKey: undefined }));
    close(saved);
  }

  async function getAccount(): Promise<Account> {
    const found = readStored<Account>("sessionStorage", "account") ?? (await ask());
    if (!found) throw new Error("This tab has no key yet.");
    return found;
  }

  const dialog = asking && (
    <KeyDialog account={account ?? settings} hasKey={!!account} onSave={save} onClose={() => close()} />
  );
  return { account, ask, getAccount, dialog };
}

export type OwnKey = ReturnType<typeof useOwnKey>;
