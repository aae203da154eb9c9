import { useEffect, useEffectEvent, useState } from "react";
import type { Listed } from "../../worker/list.ts";
import type { Welcome } from "../../worker/welcome.ts";
import { post } from "../ui/api.ts";
import { useStored } from "../ui/stored.ts";
import { isInBrowser } from "./places.ts";

/** What this browser remembers of a conversation. */
interface Local {
  readonly id: string;
  readonly model: string;
  /** Kept only while the server does not list it: it is in this browser, or its first message has not arrived. */
  readonly title?: string;
  readonly changedAt?: number;
}

export type Entry = Pick<Listed, "id" | "title" | "changedAt"> & Partial<Listed>;

/** Tells the server of conversations that only local storage lists. */
async function carryOver(local: readonly Local[], listed: readonly Listed[]): Promise<void> {
  for (const [position, { id, title }] of local.entries()) {
    if (title === undefined || isInBrowser(id) || listed.some((each) => each.id === id)) continue;
    await post("/api/carry-over", { id, title, position });
  }
}

/** The server's list with this browser's own conversations among them, newest first. */
export function useList({ prefix, door, conversations: listed }: Welcome, refresh: () => void) {
  const [local = [], update] = useStored<readonly Local[]>("localStorage", `conversations ${prefix}`);
  // The server's list hears of a deletion a moment after the page does.
  const [deleted, setDeleted] = useState<readonly string[]>([]);
  const isListed = (id: string): boolean => listed.some((each) => each.id === id);

  useEffect(() => setDeleted((ids) => ids.filter((id) => listed.some((each) => each.id === id))), [listed]);

  const onOpen = useEffectEvent(() => carryOver(local, listed).then(refresh));
  useEffect(() => {
    if (door === "open") void onOpen();
  }, [door]);

  const hasArrived = local.some(({ id, title }) => title !== undefined && isListed(id));
  useEffect(() => {
    if (!hasArrived) return;
    update((all) => all?.map((each) => (isListed(each.id) ? { id: each.id, model: each.model } : each)));
  });

  const unlisted = local.flatMap(({ id, title, changedAt }, position) =>
    title === undefined || isListed(id) ? [] : { id, title, changedAt: changedAt ?? -position },
  );
  const entries: Entry[] = [...listed.filter(({ id }) => !deleted.includes(id)), ...unlisted];

  return {
    entries: entries.sort((a, b) => b.changedAt - a.changedAt),
    modelOf: (id: string) => local.find((each) => each.id === id)?.model,
    remember(id: string, model: string, title: string | undefined): void {
      update((all = []) => [{ id, model, title, changedAt: Date.now() }, ...all.filter((each) => each.id !== id)]);
      setDeleted((ids) => ids.filter((each) => each !== id));
    },
    forget(id: string): void {
      update((all) => all?.filter((each) => each.id !== id));
      setDeleted((ids) => [...ids, id]);
    },
  };
}
