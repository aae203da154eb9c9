import { useEffect, useRef } from "react";
import type { Conversations } from "./conversations.ts";
import { Icon, IconButton } from "./icon.tsx";
import { isInBrowser } from "./places.ts";

interface Props {
  conversations: Conversations;
  /** On a narrow screen it is a drawer. */
  open: boolean;
  onClose: () => void;
}

export function Sidebar({ conversations: { list, current, startNew, remove }, open, onClose }: Props) {
  const first = useRef<HTMLButtonElement>(null);
  useEffect(() => {
    if (open) first.current?.focus();
  }, [open]);

  function confirmRemove(id: string, title: string): void {
    if (confirm(`Delete “${title}” for good?`)) remove(id).catch(() => alert("It could not be deleted. Try again."));
  }

  return (
    <>
      <nav aria-label="Conversations" data-open={open} onKeyDown={({ key }) => key === "Escape" && onClose()}>
        <p className="brand">
          <img src="/icon.svg" alt="" /> isolane <span>playground</span>
        </p>
        <button
          type="button"
          className="button"
          ref={first}
          onClick={() => {
            startNew();
            onClose();
          }}
        >
          <Icon icon="plus" /> New chat
        </button>
        <ul>
          {list.map(({ id, title = "Untitled" }) => (
            <li key={id}>
              <a href={`#${id}`} aria-current={id === current.id ? "page" : undefined} onClick={onClose}>
                {title}
                {isInBrowser(id) && <small>In this browser</small>}
              </a>
              <IconButton icon="trash" label={`Delete ${title}`} onClick={() => confirmRemove(id, title)} />
            </li>
          ))}
        </ul>
      </nav>
      {open && <button type="button" className="scrim" aria-label="Close the list" onClick={onClose} />}
    </>
  );
}
