import { useEffect, useState } from "react";
import type { Welcome } from "../worker/index.ts";
import { BROWSER_DEMO, deleteConversation, IN_BROWSER, isInBrowser } from "./places.ts";
import { useStored } from "./stored.ts";

export interface Entry {
  readonly id: string;
  readonly model: string;
  /** Set by the first message. */
  readonly title?: string;
}

/** This visitor's conversations, newest first, and the one that is open, whose id is the URL's hash. */
export function useConversations({ prefix, models }: Welcome) {
  const [list = [], update] = useStored<readonly Entry[]>(localStorage, `conversations ${prefix}`);
  const serverModel = models[0]?.id ?? "";

  function blankFor(model: string): Entry {
    const random = crypto.getRandomValues(new Uint32Array(2)).join("");
    return { id: (isInBrowser(model) ? IN_BROWSER : prefix) + random, model };
  }

  const [blank, setBlank] = useState(() => blankFor(serverModel));
  const [hash, setHash] = useState(location.hash);
  useEffect(() => {
    const onChange = () => setHash(location.hash);
    addEventListener("hashchange", onChange);
    return () => removeEventListener("hashchange", onChange);
  }, []);

  function open(id: string): void {
    location.hash = id;
    setHash(location.hash);
  }

  const openId = hash.slice(1);
  const unlisted = { id: openId, model: isInBrowser(openId) ? BROWSER_DEMO : serverModel };
  const current: Entry = openId ? (list.find(({ id }) => id === openId) ?? unlisted) : blank;

  function save(entry: Entry): void {
    update((entries = []) => [entry, ...entries.filter(({ id }) => id !== entry.id)]);
  }

  function startNew(model = current.model): void {
    setBlank(blankFor(model));
    open("");
  }

  return {
    list,
    current,
    startNew,
    /** Call on each send. */
    touch(title: string): void {
      save({ ...current, title: current.title ?? title.slice(0, 80) });
      open(current.id);
      // Going back must lead to an empty conversation again.
      if (current === blank) setBlank(blankFor(blank.model));
    },
    choose(model: string): void {
      if (isInBrowser(model) !== isInBrowser(current.id)) startNew(model);
      else if (current === blank) setBlank({ ...blank, model });
      else save({ ...current, model });
    },
    async remove(id: string): Promise<void> {
      await deleteConversation(id);
      update((entries) => entries?.filter((entry) => entry.id !== id));
      if (id === current.id) startNew();
    },
  };
}

export type Conversations = ReturnType<typeof useConversations>;
