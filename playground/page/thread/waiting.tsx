import type { Chat } from "../chat.ts";
import { useNow } from "../ui/now.ts";

type Wait = NonNullable<Chat["waiting"]>;

/** A shorter wait for the model is usual, and needs no words. */
const QUIET_MS = 3000;

function wordsFor({ on, since, until = 0 }: Wait, now: number): string {
  if (on === "retry")
    return `That did not get through. Trying again in ${Math.max(Math.ceil((until - now) / 1000), 0)} s`;
  if (on === "queue") return "Waiting for another answer to end";
  return now - since < QUIET_MS ? "" : `Waiting for the model, ${Math.floor((now - since) / 1000)} s so far`;
}

/** Says what is being waited for while nothing arrives. */
export function Waiting({ waiting }: { waiting: Wait }) {
  useNow(500);
  return (
    <small className="waiting" role="timer" aria-label="Waiting">
      <span className="working" /> {wordsFor(waiting, Date.now())}
    </small>
  );
}
