import { useEffect, useEffectEvent, useLayoutEffect, useRef } from "react";
import type { Chat } from "../chat.ts";

const NEAR_END_PX = 40;
const NEAR_TOP_PX = 300;

/** Keeps the end of a growing thread in view until the reader scrolls up, and loads older messages at the top. */
export function useScroll({ messages, hasOlder, loadOlder }: Chat) {
  const scroller = useRef<HTMLDivElement>(null);
  const content = useRef<HTMLDivElement>(null);
  const reader = useRef({ stuck: true, top: 0, fromEnd: 0, loading: false }).current;

  const onScroll = useEffectEvent(async ({ scrollTop, scrollHeight, clientHeight }: HTMLElement) => {
    // The thread may have grown since it was scrolled, so only a move upwards lets go.
    reader.stuck = scrollHeight - scrollTop - clientHeight < NEAR_END_PX || (reader.stuck && scrollTop >= reader.top);
    reader.top = scrollTop;
    reader.fromEnd = scrollHeight - scrollTop;
    if (!hasOlder || reader.loading || scrollTop > NEAR_TOP_PX) return;
    reader.loading = true;
    await loadOlder();
    reader.loading = false;
  });

  const onResize = useEffectEvent((box: HTMLElement) => {
    // A message that is being edited stays in view when a phone's keyboard comes up.
    const editor = box.querySelector(".box:focus-within");
    if (editor) editor.scrollIntoView({ block: "nearest" });
    else if (reader.stuck) box.scrollTo(0, box.scrollHeight);
    reader.fromEnd = box.scrollHeight - box.scrollTop;
  });

  useEffect(() => {
    const box = scroller.current as HTMLDivElement;
    box.onscroll = () => onScroll(box);
    const observer = new ResizeObserver(() => onResize(box));
    observer.observe(content.current as HTMLDivElement);
    observer.observe(box);
    return () => observer.disconnect();
  }, []);

  // Older messages go in above, and what is being read must not move.
  const firstId = messages[0]?.id;
  useLayoutEffect(() => {
    const box = scroller.current;
    if (box && firstId) box.scrollTop = box.scrollHeight - reader.fromEnd;
  }, [firstId, reader]);

  function stick(): void {
    reader.stuck = true;
  }

  return { scroller, content, stick };
}
