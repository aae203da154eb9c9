import { useChat } from "isolane/react";
import { useEffect, useEffectEvent } from "react";
import { DEMO } from "../agent/catalog.ts";
import { type Assistant, type Chat, isBusy } from "./chat.ts";
import type { Conversations } from "./shell/conversations.ts";
import type { OwnKey } from "./shell/own-key.tsx";
import { BROWSER_DEMO, isInBrowser, OWN_KEY, useChatOptions } from "./shell/places.ts";
import { Approval } from "./thread/approval.tsx";
import { BackgroundCalls } from "./thread/background.tsx";
import { Composer } from "./thread/composer.tsx";
import { Unsent } from "./thread/outbox.tsx";
import { useScroll } from "./thread/scroll.ts";
import { Status } from "./thread/status.tsx";
import { Suggestions } from "./thread/suggestions.tsx";
import { Turns } from "./thread/turns.tsx";
import { dollars } from "./thread/usage.ts";
import { Button } from "./ui/button.tsx";

interface Props {
  conversations: Conversations;
  ownKey: OwnKey;
  /** Today's allowance is used up. */
  isSpent: boolean;
  /** Something has happened that the list or the allowance may show. */
  onChange: () => void;
}

export function Conversation({ conversations: { current, touch, forget }, ownKey, isSpent, onChange }: Props) {
  const { id, model, entry, draftKey } = current;
  const chat = useChat<Assistant>(useChatOptions(id, model, ownKey.getAccount));
  const { scroller, content, stick } = useScroll(chat);
  const demo = model === DEMO.id || model === BROWSER_DEMO;
  const hasStaff = !isInBrowser(id);
  useReports(chat, onChange, () => forget(id));
  useEscapeToStop(chat);

  /** False if it was not taken, and so stays in the box. */
  function send(text: string, files: readonly File[] = []): boolean {
    if (model === OWN_KEY && !ownKey.account) {
      void ownKey.ask();
      return false;
    }
    touch(text || (files[0]?.name ?? ""));
    stick();
    void chat.send(files.length === 0 ? text : [text, ...files].filter(Boolean));
    return true;
  }

  const isEmpty = chat.messages.length + chat.outbox.length === 0 && chat.status === "idle" && !chat.deleted;
  const note = [
    demo ? "Scripted demo model. The travel tools and the price are made up." : "The travel tools are made up.",
    entry?.cost ? `This chat has cost ${dollars(entry.cost)}.` : "",
  ];
  return (
    <>
      <div className="scroller" ref={scroller}>
        <div className="thread" ref={content} role="log" aria-label="Messages" aria-busy={isBusy(chat)}>
          {isEmpty && <Suggestions demo={demo} onPick={send} />}
          {chat.hasOlder && (
            <Button className="older" onClick={chat.loadOlder}>
              Show earlier messages
            </Button>
          )}
          <Turns chat={chat} />
          {chat.pending.map(
            (pending) =>
              pending.type === "approval" && (
                <Approval key={pending.call.id} pending={pending} chat={chat} hasStaff={hasStaff} />
              ),
          )}
          {chat.outbox.map((item) => (
            <Unsent key={item.id} item={item} chat={chat} />
          ))}
          <Status chat={chat} isSpent={isSpent} onFixKey={model === OWN_KEY ? ownKey.ask : undefined} />
        </div>
      </div>
      <BackgroundCalls chat={chat} hasStaff={hasStaff} />
      <Composer
        draftKey={draftKey}
        busy={isBusy(chat)}
        note={isSpent ? "You have used today's allowance. It starts afresh at midnight UTC." : note.join(" ")}
        onSend={send}
        onStop={chat.stop}
      />
    </>
  );
}

/** The server's list hears of a change a moment after the page does, so it is asked twice. */
function useReports({ status, pending, error, end, deleted }: Chat, onChange: () => void, onDeleted: () => void): void {
  // biome-ignore lint/correctness/useExhaustiveDependencies: it runs because these have changed
  useEffect(() => {
    if (status === "loading") return;
    onChange();
    const timer = setTimeout(onChange, 1000);
    return () => clearTimeout(timer);
  }, [onChange, status, pending.length, error?.code, end]);

  const reportDeletion = useEffectEvent(onDeleted);
  useEffect(() => {
    if (deleted) reportDeletion();
  }, [deleted]);
}

/** Wherever the focus is, unless Escape closes something there. */
function useEscapeToStop(chat: Chat): void {
  const onKeyDown = useEffectEvent(({ key, defaultPrevented, isComposing, target }: KeyboardEvent) => {
    const isTaken = defaultPrevented || isComposing || (target as Element).closest("dialog, nav[data-open=true]");
    if (key === "Escape" && !isTaken && isBusy(chat)) void chat.stop();
  });
  useEffect(() => {
    addEventListener("keydown", onKeyDown);
    return () => removeEventListener("keydown", onKeyDown);
  }, []);
}
