import { useEffect, useRef } from "react";

const NEAR_PX = 40;

/** Keeps the end of a growing thread in view, until the reader scrolls up. */
export function useStickToEnd() {
  const scroller = useRef<HTMLDivElement>(null);
  const content = useRef<HTMLDivElement>(null);
  const stuck = useRef(true);

  useEffect(() => {
    const box = scroller.current as HTMLDivElement;
    let lastTop = 0;
    box.onscroll = () => {
      // The thread may have grown since it was scrolled, so only a move upwards lets go.
      const near = box.scrollHeight - box.scrollTop - box.clientHeight < NEAR_PX;
      stuck.current = near || (stuck.current && box.scrollTop >= lastTop);
      lastTop = box.scrollTop;
    };
    const observer = new ResizeObserver(() => stuck.current && box.scrollTo(0, box.scrollHeight));
    observer.observe(content.current as HTMLDivElement);
    observer.observe(box);
    return () => observer.disconnect();
  }, []);

  function stick(): void {
    stuck.current = true;
  }

  return { scroller, content, stick };
}
