import { useState, useSyncExternalStore } from "react";
import type { Welcome } from "../../worker/welcome.ts";
import { moveDraft, NEW_DRAFT } from "../thread/draft.ts";
import { useList } from "./list.ts";
import { BROWSER_DEMO, IN_BROWSER, isInBrowser } from "./places.ts";

function onHashChange(listener: () => void): () => void {
  addEventListener("hashchange", listener);
  return () => removeEventListener("hashchange", listener);
}

/** The visitor's conversations, and the one that is open, whose id is the URL's hash. */
export function useConversations(welcome: Welcome, refresh: () => void) {
  const { prefix, models } = welcome;
  const list = useList(welcome, refresh);
  const openId = useSyncExternalStore(onHashChange, () => location.hash.slice(1));

  function blankFor(model: string) {
    const random = crypto.getRandomValues(new Uint32Array(2)).join("");
    return { id: (isInBrowser(model) ? IN_BROWSER : prefix) + random, model };
  }

  /** The conversation that a first message would begin. */
  const [blank, setBlank] = useState(() => blankFor(""));
  const id = openId || blank.id;
  const entry = list.entries.find((each) => each.id === id);
  const model = modelOf(id);
  const draftKey = openId || NEW_DRAFT;

  /** The one that was chosen for that conversation, if it is still on offer. */
  function modelOf(id: string): string {
    const chosen = id === blank.id ? blank.model : list.modelOf(id);
    if (isInBrowser(id)) return chosen ?? BROWSER_DEMO;
    return (models.find((each) => each.id === chosen) ?? models[0])?.id ?? "";
  }

  function startNew(withModel = model): void {
    setBlank(blankFor(withModel));
    location.hash = "";
  }

  return {
    entries: list.entries,
    current: { id, model, entry, draftKey },
    modelOf,
    startNew,
    forget: list.forget,
    /** Call on each send. */
    touch(title: string): void {
      list.remember(id, model, entry?.title ?? title.slice(0, 80));
      location.hash = id;
      // Going back must lead to an empty conversation again.
      if (!openId) setBlank(blankFor(model));
    },
    choose(next: string): void {
      if (isInBrowser(next) !== isInBrowser(id)) {
        moveDraft(draftKey, NEW_DRAFT);
        startNew(next);
      } else if (openId) list.remember(id, next, entry?.title);
      else setBlank({ ...blank, model: next });
    },
  };
}

export type Conversations = ReturnType<typeof useConversations>;
