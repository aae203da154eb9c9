import { useEffect, useRef } from "react";
import { STAFF_APPROVES } from "../../agent/policy.ts";
import type { Welcome } from "../../worker/welcome.ts";
import { Button, IconButton } from "../ui/button.tsx";
import { Icon } from "../ui/icon.tsx";
import type { Conversations } from "./conversations.ts";
import type { Entry } from "./list.ts";
import { isInBrowser } from "./places.ts";

interface Props {
  welcome: Welcome;
  conversations: Conversations;
  /** On a narrow screen it is a drawer. */
  open: boolean;
  onClose: () => void;
  onDelete: (entry: Entry) => void;
}

function Note({ entry: { id, running, approvals = [] } }: { entry: Entry }) {
  if (isInBrowser(id)) return <small>In this browser</small>;
  if (approvals.length === 0) return running && <small>Answering…</small>;
  const isForStaff = approvals.every(({ call }) => STAFF_APPROVES.includes(call.name));
  return <small className="waits">{isForStaff ? "Waiting for staff" : "Needs your approval"}</small>;
}

export function Sidebar({ welcome, conversations: { entries, current, startNew }, open, onClose, onDelete }: Props) {
  const first = useRef<HTMLButtonElement>(null);
  useEffect(() => {
    if (open) first.current?.focus();
  }, [open]);

  return (
    <>
      <nav aria-label="Conversations" data-open={open} onKeyDown={({ key }) => key === "Escape" && onClose()}>
        <p className="brand">
          <img src="/icon.svg" alt="" /> isolane <span>playground</span>
        </p>
        <Button
          ref={first}
          onClick={() => {
            startNew();
            onClose();
          }}
        >
          <Icon icon="plus" /> New chat
        </Button>
        <ul>
          {entries.map((entry) => (
            <li key={entry.id}>
              <a href={`#${entry.id}`} aria-current={entry.id === current.id ? "page" : undefined} onClick={onClose}>
                {entry.title || "Untitled"}
                <Note entry={entry} />
              </a>
              <IconButton icon="trash" label={`Delete ${entry.title}`} onClick={() => onDelete(entry)} />
            </li>
          ))}
        </ul>
        <footer>
          <a href="/workflow">Workflow</a>
          {welcome.isStaff && <a href="/staff">Staff</a>}
          {welcome.isStaff && <a href="/inspector">Inspector</a>}
          {welcome.tokensLeft !== undefined && (
            <small>{welcome.tokensLeft.toLocaleString("en")} tokens left today</small>
          )}
        </footer>
      </nav>
      {open && <button type="button" className="scrim" aria-label="Close the list" onClick={onClose} />}
    </>
  );
}
