import { useSyncExternalStore } from "react";
import { onStoredChange, readStored, writeStored } from "../ui/stored.ts";

/** The key of the draft for a conversation that has not begun. Any other has its conversation's id. */
export const NEW_DRAFT = "new";

export interface Draft {
  readonly text: string;
  readonly files: readonly File[];
}

const NO_FILES: readonly File[] = [];

/** Files are too large for local storage, so they last only as long as the page. */
const attached = new Map<string, readonly File[]>();

const textOf = (key: string): string => readStored<string>("localStorage", `draft ${key}`) ?? "";
const filesOf = (key: string): readonly File[] => attached.get(key) ?? NO_FILES;

export function saveDraft(key: string, { text, files }: Draft): void {
  attached.set(key, files);
  writeStored("localStorage", `draft ${key}`, text || undefined);
}

export function clearDraft(key: string): void {
  saveDraft(key, { text: "", files: NO_FILES });
}

/** Unless there is a draft there already. */
export function moveDraft(from: string, to: string): void {
  if (from === to || textOf(to) || filesOf(to).length > 0) return;
  saveDraft(to, { text: textOf(from), files: filesOf(from) });
  clearDraft(from);
}

/** What has been typed or attached, and not sent. */
export function useDraft(key: string): Draft {
  return {
    text: useSyncExternalStore(onStoredChange, () => textOf(key)),
    files: useSyncExternalStore(onStoredChange, () => filesOf(key)),
  };
}
