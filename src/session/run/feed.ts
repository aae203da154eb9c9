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
  endedAt?: number;
}

const MAX_EVENTS = 50_000;
const MAX_ENDED_FEEDS = 1000;
const KEEP_ENDED_MS = 60_000;

/** By run id. A follower learns that id only from the session's own log, so no feed reaches another conversation. */
const feeds = /* @__PURE__ */ new Map<string, Feed>();
const ended = /* @__PURE__ */ new Set<string>();

export function feedOf(run: string): Feed | undefined {
  return feeds.get(run);
}

/** Gives the function that adds the run's events. */
export function openFeed(run: string): (event: Event) => void {
  const feed: Feed = { events: [], followers: new Set() };
  let seq = 0;
  let settled = 0;
  let room = MAX_EVENTS;
  feeds.set(run, feed);
  return (event) => {
    if (event.type === "message") settled++;
    feed.events.push({ seq: ++seq, settled, event });
    if (feed.events.length > room) {
      // Old pieces go first: the message that they became still says it all.
      feed.events = feed.events.filter(
        (each) => each.seq > seq - MAX_EVENTS / 2 || /^(message|step)$/.test(each.event.type),
      );
      room = feed.events.length + MAX_EVENTS / 2;
    }
    if (event.type === "end") retire(run, feed);
    for (const follower of feed.followers) follower();
  };
}

export function dropFeeds(runs: Iterable<string>): void {
  for (const run of runs) feeds.delete(run);
}

/** With no timer, which would keep a process alive, or die with its request in a Worker. */
function retire(run: string, feed: Feed): void {
  feed.endedAt = Date.now();
  ended.add(run);
  for (const old of ended) {
    if (ended.size <= MAX_ENDED_FEEDS && (feeds.get(old)?.endedAt ?? 0) > feed.endedAt - KEEP_ENDED_MS) break;
    ended.delete(old);
    feeds.delete(old);
  }
}
