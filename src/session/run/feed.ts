import type { Event } from "../../core/types/events.ts";

/** An event with its place in its run. */
export interface Numbered {
  readonly seq: number;
  /** How many messages had settled, this event included. Unlike `seq`, the log can tell this too. */
  readonly settled: number;
  readonly event: Event;
}

/** A served run's events, kept once for all its followers, who each read at their own pace. */
export interface Feed {
  events: Numbered[];
  readonly followers: Set<() => void>;
  /** When it last had a step, a message or its end. */
  touchedAt: number;
  /** Its session is gone, so a late event must not bring it back. */
  dropped?: boolean;
}

/** Feeds by run id, the least recently touched first. One that is dropped leaves its followers the log. */
interface Shelf {
  readonly feeds: Map<string, Feed>;
  readonly most: number;
  readonly keepMs: number;
}

const MAX_EVENTS = 50_000;

// A follower learns a run's id only from the session's own log, so no feed reaches another conversation.
// A run may die with no end, as when a Worker's request is cancelled, so the live ones are bounded too.
const live: Shelf = { feeds: /* @__PURE__ */ new Map(), most: 10_000, keepMs: 900_000 };
const ended: Shelf = { feeds: /* @__PURE__ */ new Map(), most: 1000, keepMs: 60_000 };

export function feedOf(run: string): Feed | undefined {
  return live.feeds.get(run) ?? ended.feeds.get(run);
}

/** Gives the function that adds the run's events. */
export function openFeed(run: string): (event: Event) => void {
  const feed: Feed = { events: [], followers: new Set(), touchedAt: 0 };
  let seq = 0;
  let settled = 0;
  let room = MAX_EVENTS;
  shelve(live, run, feed);
  return (event) => {
    if (event.type === "message") settled++;
    feed.events.push({ seq: ++seq, settled, event });
    if (feed.events.length > room) {
      // Old pieces go first: the message that they became still says it all.
      feed.events = feed.events.filter((each) => each.seq > seq - MAX_EVENTS / 2 || isLandmark(each.event));
      room = feed.events.length + MAX_EVENTS / 2;
    }
    if (isLandmark(event) && !feed.dropped) shelve(event.type === "end" ? ended : live, run, feed);
    for (const follower of feed.followers) follower();
  };
}

export function dropFeeds(runs: Iterable<string>): void {
  for (const run of runs) {
    const feed = feedOf(run);
    if (feed) feed.dropped = true;
    live.feeds.delete(run);
    ended.feeds.delete(run);
  }
}

function isLandmark({ type }: Event): boolean {
  return type === "message" || type === "step" || type === "end";
}

/** Old feeds go here and not on a timer, which would keep a process alive, or die with its request in a Worker. */
function shelve(shelf: Shelf, run: string, feed: Feed): void {
  feed.touchedAt = Date.now();
  live.feeds.delete(run);
  shelf.feeds.set(run, feed);
  for (const { feeds, most, keepMs } of [live, ended]) {
    for (const [old, { touchedAt }] of feeds) {
      if (feeds.size <= most && touchedAt > feed.touchedAt - keepMs) break;
      feeds.delete(old);
    }
  }
}
