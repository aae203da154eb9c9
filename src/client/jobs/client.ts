import type { ServedJobEvent } from "../../server/jobs/follow.ts";
import type { Workflow } from "../../workflow/types.ts";
import { agentError, chatErrorOf, connectionError, nextTryAt, sleepUntil } from "../errors.ts";
import { eventsOf, routesOf } from "../http.ts";
import { JobState } from "./state.ts";
import type { JobClient, JobClientOptions, JobSnapshot } from "./types.ts";

const POLL_MS = 3000;
/** The page's clock may be ahead of the server's, and then a deadline seems past for a while. */
const SOONEST_LOOK_MS = 250;
/** The pause between tries doubles this often, to about ten seconds. */
const MAX_DOUBLINGS = 6;

/**
 * A live view of one job on a server, with its actions. Name the workflow's type to have its input and output typed.
 *
 * @example
 * const doc = jobClient<typeof review>({ url: "/reviews", id: "doc-17" });
 * doc.subscribe(({ steps, waits }) => draw(steps, waits));
 * await doc.start({ text });
 * await doc.send("sign-off", true);
 */
export function jobClient<W = Workflow>(options: JobClientOptions): JobClient<W> {
  return openJobClient(() => options) as unknown as JobClient<W>;
}

export function openJobClient(options: () => JobClientOptions): JobClient {
  const { url, id, pollMs = POLL_MS } = options() ?? {};
  if (url === undefined || !id) throw agentError("config", "A job's client needs { url, id }.");
  if (!(pollMs > 0)) throw agentError("config", '"pollMs" must be a number above 0.');
  const [, request] = routesOf(options);
  const state = new JobState();
  let following: AbortController | undefined;

  /** Begins anew, so that what an action has changed shows at once. */
  function refollow(): void {
    following?.abort();
    following = new AbortController();
    if (state.listeners.size > 0) void follow(state, request, pollMs, following.signal);
  }

  async function act(path: string, body?: object, method?: string): Promise<void> {
    await request(path, body, {}, method)
      .then((response) => response.body?.cancel())
      .finally(refollow);
  }

  return {
    start: (input) => act("/start", { input }),
    send: (name, value) => act("/send", { name, value }),
    resume: (answers) => act("/resume", { answers }),
    retry: (given) => act("/retry", { abandoned: given?.abandoned }),
    cancel: () => act("/cancel", {}),
    delete: () => act("", undefined, "DELETE"),
    get snapshot() {
      return state.snapshot;
    },
    subscribe(listener) {
      // Wrapped, so that one function can be subscribed twice.
      const own = (snapshot: JobSnapshot): void => listener(snapshot);
      if (state.listeners.add(own).size === 1) refollow();
      return () => {
        if (state.listeners.delete(own) && state.listeners.size === 0) following?.abort();
      };
    },
  };
}

type Ask = ReturnType<typeof routesOf>[1];

/** A stream lasts while the job runs. None is held open through a pause, which would keep a Durable Object awake. */
async function follow(state: JobState, request: Ask, pollMs: number, signal: AbortSignal): Promise<void> {
  for (let failures = 0; !signal.aborted; ) {
    let nextLook: number;
    try {
      await readStream(state, request, signal, () => {
        failures = 0;
      });
      const { status, waits } = state.snapshot;
      if (status === "completed" || status === "cancelled") return;
      const soonest = Math.min(Date.now() + pollMs, ...waits.map(({ until = Infinity }) => until));
      nextLook = Math.max(soonest, Date.now() + Math.min(SOONEST_LOOK_MS, pollMs));
    } catch (thrown) {
      if (signal.aborted) return;
      const error = chatErrorOf(thrown);
      if (error.code === "no-job") state.clear();
      else state.setConnectionError(error);
      nextLook = error.retryable ? nextTryAt(Math.min(failures++, MAX_DOUBLINGS), error) : Date.now() + pollMs;
    }
    await sleepUntil(nextLook, signal);
  }
}

/** Rejects if the stream closes before its `end`. */
async function readStream(state: JobState, request: Ask, signal: AbortSignal, onEvent: () => void): Promise<void> {
  let hasEnded = false;
  const response = await request("/events", undefined, { "last-event-id": state.cursor });
  await eventsOf(response)((sent) => {
    const event = sent.event as unknown as ServedJobEvent;
    if (signal.aborted) return;
    hasEnded = event.type === "end";
    state.take(sent.id, event);
    onEvent();
  }, signal);
  if (!hasEnded) throw connectionError();
}
