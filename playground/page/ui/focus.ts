import { useEffect } from "react";

export const isTouch = (): boolean => matchMedia("(pointer: coarse)").matches;

/**
 * Most buttons go once they are pressed, and a keyboard would then start again from the top of the page. This moves
 * the focus to the message box instead, or to `main` where there is none or it would raise a phone's keyboard.
 */
export function useFocusRescue(): void {
  useEffect(() => {
    let focused: Element | null = null;
    const remember = ({ target }: FocusEvent): void => {
      focused = target as Element;
    };
    const observer = new MutationObserver(() => {
      if (!focused || (focused.isConnected && !focused.matches(":disabled"))) return;
      if (document.activeElement !== document.body && document.activeElement !== focused) return;
      const box = isTouch() ? null : document.querySelector<HTMLElement>(".composer textarea");
      (box ?? document.querySelector("main"))?.focus({ preventScroll: true });
    });
    addEventListener("focusin", remember);
    observer.observe(document.body, { subtree: true, childList: true, attributeFilter: ["disabled"] });
    return () => {
      removeEventListener("focusin", remember);
      observer.disconnect();
    };
  }, []);
}
