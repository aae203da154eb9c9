import { Suspense, useState } from "react";
import type { Welcome } from "../worker/welcome.ts";
import { Conversation } from "./conversation.tsx";
import { useConversations } from "./shell/conversations.ts";
import { DeleteDialog } from "./shell/delete-dialog.tsx";
import { Door } from "./shell/door.tsx";
import { useDrawer } from "./shell/drawer.ts";
import type { Entry } from "./shell/list.ts";
import { ModelPicker } from "./shell/model-picker.tsx";
import { useOwnKey } from "./shell/own-key.tsx";
import { isInBrowser, OWN_KEY } from "./shell/places.ts";
import { Sidebar } from "./shell/sidebar.tsx";
import { Button, IconButton } from "./ui/button.tsx";
import { useFocusRescue } from "./ui/focus.ts";

export function App({ welcome, refresh }: { welcome: Welcome; refresh: () => void }) {
  const conversations = useConversations(welcome, refresh);
  const { current, choose, startNew, forget } = conversations;
  const ownKey = useOwnKey();
  const drawer = useDrawer();
  const [deleting, setDeleting] = useState<Entry>();
  useFocusRescue();

  async function pick(model: string): Promise<void> {
    if (model !== OWN_KEY || ownKey.account || (await ownKey.ask())) choose(model);
  }

  function body() {
    const onServer = !isInBrowser(current.id);
    if (onServer && welcome.door !== "open") {
      return <Door door={welcome.door} onUnlocked={refresh} onOwnKey={() => pick(OWN_KEY)} />;
    }
    if (onServer && !current.id.startsWith(welcome.prefix)) return <NotYours onNew={() => startNew()} />;
    const isSpent = onServer && welcome.tokensLeft === 0;
    return <Conversation conversations={conversations} ownKey={ownKey} isSpent={isSpent} onChange={refresh} />;
  }

  return (
    <div className="app">
      <Sidebar
        welcome={welcome}
        conversations={conversations}
        open={drawer.open}
        onClose={() => drawer.setOpen(false)}
        onDelete={setDeleting}
      />
      <main inert={drawer.open} tabIndex={-1}>
        <header>
          <IconButton
            ref={drawer.opener}
            icon="menu"
            label="Conversations"
            className="menu"
            onClick={() => drawer.setOpen(true)}
          />
          <h1>{current.entry?.title || "New chat"}</h1>
          <ModelPicker models={welcome.models} account={ownKey.account} value={current.model} onChange={pick} />
          {current.model === OWN_KEY && <IconButton icon="key" label="Your key" onClick={ownKey.ask} />}
        </header>
        <Suspense key={current.id} fallback={<p className="empty">Loading…</p>}>
          {body()}
        </Suspense>
      </main>
      <Suspense>
        {deleting && (
          <DeleteDialog
            entry={deleting}
            model={conversations.modelOf(deleting.id)}
            ownKey={ownKey}
            onDeleted={() => {
              forget(deleting.id);
              if (deleting.id === current.id) startNew();
            }}
            onClose={() => setDeleting(undefined)}
          />
        )}
      </Suspense>
      {ownKey.dialog}
    </div>
  );
}

function NotYours({ onNew }: { onNew: () => void }) {
  return (
    <div className="empty">
      <h2>This conversation is not yours</h2>
      <p>A link opens only in the browser that began the conversation.</p>
      <Button onClick={onNew}>Start your own</Button>
    </div>
  );
}
