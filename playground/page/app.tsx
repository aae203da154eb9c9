import { Suspense, use, useState } from "react";
import type { Account } from "../agent/providers.ts";
import type { Welcome } from "../worker/index.ts";
import { Conversation } from "./conversation.tsx";
import { type Entry, useConversations } from "./conversations.ts";
import { Door } from "./door.tsx";
import { IconButton } from "./icon.tsx";
import { KeyDialog } from "./key-dialog.tsx";
import { ModelPicker } from "./model-picker.tsx";
import { BROWSER_DEMO, CHAT_URL, isInBrowser, loadBrowserAgent, OWN_KEY } from "./places.ts";
import { Sidebar } from "./sidebar.tsx";
import { useStored } from "./stored.ts";

export function App({ welcome }: { welcome: Welcome }) {
  const conversations = useConversations(welcome);
  const { current, touch, choose } = conversations;
  // In session storage, so that the key goes when the tab does.
  const [account, setAccount] = useStored<Account>(sessionStorage, "account");
  const [menuOpen, setMenuOpen] = useState(false);
  const [askingKey, setAskingKey] = useState(false);

  function pick(model: string): void {
    if (model === OWN_KEY && !account) setAskingKey(true);
    else choose(model);
  }

  function body() {
    if (isInBrowser(current.id)) return <InBrowser entry={current} account={account} onSend={touch} />;
    if (welcome.door !== "open") return <Door door={welcome.door} onOwnKey={() => pick(OWN_KEY)} />;
    const options = { url: CHAT_URL, id: current.id, headers: { "x-model": current.model } };
    return <Conversation options={options} demo={current.model === "demo"} onSend={touch} />;
  }

  return (
    <div className="app">
      <Sidebar conversations={conversations} open={menuOpen} onClose={() => setMenuOpen(false)} />
      <main inert={menuOpen}>
        <header>
          <IconButton icon="menu" label="Conversations" className="menu" onClick={() => setMenuOpen(true)} />
          <h1>{current.title ?? "New chat"}</h1>
          <ModelPicker models={welcome.models} account={account} value={current.model} onChange={pick} />
          {current.model === OWN_KEY && <IconButton icon="key" label="Your key" onClick={() => setAskingKey(true)} />}
        </header>
        <Suspense key={current.id}>{body()}</Suspense>
      </main>
      {askingKey && (
        <KeyDialog
          account={account}
          onSave={(changed) => {
            setAccount(() => changed);
            if (changed) choose(OWN_KEY);
          }}
          onClose={() => setAskingKey(false)}
        />
      )}
    </div>
  );
}

let browserAgent: ReturnType<typeof loadBrowserAgent> | undefined;

function InBrowser({ entry, account, onSend }: { entry: Entry; account?: Account; onSend: (title: string) => void }) {
  browserAgent ??= loadBrowserAgent();
  const options = use(browserAgent).chatOptions(entry.id, entry.model, account);
  return <Conversation options={options} demo={entry.model === BROWSER_DEMO} onSend={onSend} />;
}
