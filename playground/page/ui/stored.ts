import { useMemo, useSyncExternalStore } from "react";

type Area = "localStorage" | "sessionStorage";

/** What a full or forbidden storage did not take. It lasts as long as the page. */
const unsaved = new Map<string, string | null>();

export function storageOf(area: Area): Storage | undefined {
  try {
    return window[area];
  } catch {
    return undefined;
  }
}

function readText(area: Area, key: string): string | null {
  const text = unsaved.get(`${area} ${key}`);
  return text === undefined ? (storageOf(area)?.getItem(key) ?? null) : text;
}

function parse<T>(text: string | null): T | undefined {
  try {
    return JSON.parse(text ?? "") ?? undefined;
  } catch {
    return undefined;
  }
}

export function readStored<T>(area: Area, key: string): T | undefined {
  return parse(readText(area, key));
}

export function writeStored(area: Area, key: string, value: unknown): void {
  const text = value === undefined ? null : JSON.stringify(value);
  try {
    if (text === null) window[area].removeItem(key);
    else window[area].setItem(key, text);
    unsaved.delete(`${area} ${key}`);
  } catch {
    unsaved.set(`${area} ${key}`, text);
  }
  // The browser tells only the other tabs.
  dispatchEvent(new Event("storage"));
}

export function onStoredChange(listener: () => void): () => void {
  addEventListener("storage", listener);
  return () => removeEventListener("storage", listener);
}

/** A JSON value in web storage, which other components and tabs see change. */
export function useStored<T>(area: Area, key: string) {
  const text = useSyncExternalStore(onStoredChange, () => readText(area, key));
  const value = useMemo(() => parse<T>(text), [text]);
  const update = (change: (current: T | undefined) => T | undefined): void =>
    writeStored(area, key, change(readStored(area, key)));
  return [value, update] as const;
}
