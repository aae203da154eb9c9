import { useMemo, useSyncExternalStore } from "react";

function subscribe(onChange: () => void): () => void {
  addEventListener("storage", onChange);
  return () => removeEventListener("storage", onChange);
}

function parse<T>(text: string | null): T | undefined {
  try {
    return JSON.parse(text ?? "") ?? undefined;
  } catch {
    return undefined;
  }
}

/** A JSON value in web storage, which other components and tabs see change. */
export function useStored<T>(storage: Storage, key: string) {
  const text = useSyncExternalStore(subscribe, () => storage.getItem(key));
  const value = useMemo(() => parse<T>(text), [text]);
  function update(change: (current: T | undefined) => T | undefined): void {
    storage.setItem(key, JSON.stringify(change(parse<T>(storage.getItem(key))) ?? null));
    // The browser tells only the other tabs.
    dispatchEvent(new Event("storage"));
  }
  return [value, update] as const;
}
