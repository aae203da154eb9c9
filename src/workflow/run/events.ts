import { AgentError, messageOf } from "../../core/error.ts";
import { createListener } from "../../core/run/listener.ts";
import type { Event } from "../../core/types/events.ts";
import type { Json } from "../../core/types/messages.ts";
import type { JobConfig } from "../config.ts";
import type { JobEvent } from "../types.ts";

/** Where a run's events go. */
export interface Audience {
  push(event: JobEvent): void;
  /** Resolves once the listener has had all events so far. */
  drained(): Promise<void> | undefined;
  close(): void;
}

/** A live event of a step, in the form in which a tool's go to the followers of a run. */
export function asProgress(event: JobEvent): Event | undefined {
  if (event.type === "progress") return { type: "tool-progress", callId: event.name, data: event.data };
  if (event.type !== "agent") return undefined;
  return { type: "tool-progress", callId: event.name, data: event.event as Json, child: true };
}

export function fromProgress(event: Event): JobEvent | undefined {
  if (event.type !== "tool-progress") return undefined;
  const { callId: name, data } = event;
  return event.child ? { type: "agent", name, event: data as Event } : { type: "progress", name, data };
}

/** `undefined` if nobody listens. A server's followers read steps from the log, and the rest from the coordinator. */
export function audienceOf(
  { coordinator, hosted }: JobConfig,
  runId: string,
  onEvent: ((event: JobEvent) => unknown) | undefined,
  onFailure: (failure: AgentError) => void,
): Audience | undefined {
  if (!onEvent && !hosted) return undefined;
  const keep = hosted ? coordinator.events.open(runId) : undefined;
  const listener =
    onEvent &&
    createListener(onEvent as (event: unknown) => unknown, (cause) =>
      onFailure(new AgentError("hook", `The onEvent listener threw: ${messageOf(cause)}`, { cause })),
    );
  return {
    push(event) {
      listener?.push(event as Event);
      const live = keep && asProgress(event);
      if (live) keep(live);
    },
    drained: () => listener?.drained(),
    close() {
      listener?.close();
      keep?.({ type: "end", status: "completed", usage: { input: 0, output: 0 }, pending: [] });
    },
  };
}
