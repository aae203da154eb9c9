import { type KeyboardEvent, useEffect, useLayoutEffect, useRef } from "react";
import { isTouch } from "./focus.ts";

interface Props {
  label: string;
  value: string;
  onChange: (value: string) => void;
  onEnter: () => void;
  /** Raises a phone's keyboard too. */
  focusOnTouch?: boolean;
  onEscape?: () => void;
  onFiles?: (files: File[]) => void;
}

/** Grows with its text. Enter submits, and Shift+Enter breaks the line. */
export function TextBox({ label, value, onChange, onEnter, focusOnTouch, onEscape, onFiles }: Props) {
  const box = useRef<HTMLTextAreaElement>(null);
  // On a phone, focus would raise the keyboard over the conversation, and Enter is the only way to break a line.
  const touch = isTouch();

  useEffect(() => {
    if (touch && !focusOnTouch) return;
    box.current?.focus();
    box.current?.setSelectionRange(box.current.value.length, box.current.value.length);
  }, [touch, focusOnTouch]);

  useLayoutEffect(() => {
    const element = box.current as HTMLTextAreaElement;
    element.style.height = "auto";
    if (value) element.style.height = `${element.scrollHeight}px`;
  }, [value]);

  function onKeyDown(event: KeyboardEvent): void {
    if (event.nativeEvent.isComposing) return;
    if (event.key === "Escape" && onEscape) {
      event.preventDefault();
      onEscape();
    }
    if (event.key !== "Enter" || event.shiftKey || touch) return;
    event.preventDefault();
    onEnter();
  }

  return (
    <textarea
      ref={box}
      rows={1}
      aria-label={label}
      placeholder={label}
      value={value}
      onChange={({ target }) => onChange(target.value)}
      onKeyDown={onKeyDown}
      onPaste={({ clipboardData }) => onFiles?.([...clipboardData.files])}
    />
  );
}
