import { useEffect, useRef, useState } from "react";

/** As in layout.css. */
const NARROW = "(width < 48rem)";

/** On a narrow screen the sidebar is a drawer. It closes when the screen widens, and gives the focus back. */
export function useDrawer() {
  const [open, setOpen] = useState(false);
  const opener = useRef<HTMLButtonElement>(null);

  useEffect(() => {
    if (!open) return;
    const narrow = matchMedia(NARROW);
    narrow.onchange = () => setOpen(false);
    return () => {
      narrow.onchange = null;
      if (!document.activeElement?.closest("main")) opener.current?.focus();
    };
  }, [open]);

  return { open, setOpen, opener };
}
