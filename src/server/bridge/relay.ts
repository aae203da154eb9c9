import { createParser } from "eventsource-parser";
import type { Event } from "../../core/types/events.ts";
import type { Message } from "../../core/types/messages.ts";
import { streamHeaders } from "../sse.ts";
import { type Beat, openBeats } from "./beats.ts";

/** An object is sent as JSON, and a string as it is. */
export type Frame = object | string;

export interface Dialect {
  readonly headers?: Record<string, string>;
  readonly opening: readonly Frame[];
  readonly translate: (beat: Beat) => readonly Frame[];
}

const cutOff: Event = {
  type: "end",
  status: "failed",
  usage: { input: 0, output: 0 },
  pending: [],
  error: { code: "network", message: "The stream ended before the run did." },
};

/** Messages from before the stream: those that the page has, and those that it is to be given first. */
interface Earlier {
  readonly told: readonly Message[];
  readonly retold: readonly Message[];
}

/** Retells one of our event streams in another dialect. It reads only as fast as it is read. */
export function relay(response: Response, dialect: Dialect, earlier?: Earlier): Response {
  if (!response.ok || !response.body) return response;
  const reader = response.body.getReader();
  const decoder = new TextDecoder();
  const encoder = new TextEncoder();
  const beatsOf = openBeats();
  let out = "";
  let ended = false;

  function write(frames: readonly Frame[]): void {
    for (const frame of frames) out += `data: ${typeof frame === "string" ? frame : JSON.stringify(frame)}\n\n`;
  }

  function take(event: Event): void {
    ended ||= event.type === "end";
    write(beatsOf(event).flatMap(dialect.translate));
  }

  const parser = createParser({
    onEvent: ({ data }) => take(JSON.parse(data)),
    onComment() {
      out ||= ":\n\n";
    },
  });
  write(dialect.opening);
  for (const message of earlier?.told ?? []) beatsOf({ type: "message", message });
  for (const message of earlier?.retold ?? []) take({ type: "message", message });

  async function pull(controller: ReadableStreamDefaultController<Uint8Array>): Promise<void> {
    while (!out) {
      const { done, value } = await reader.read();
      if (!done) parser.feed(decoder.decode(value, { stream: true }));
      else if (ended) return controller.close();
      // These clients take a stream that merely closes for a finished answer.
      else take(cutOff);
    }
    controller.enqueue(encoder.encode(out));
    out = "";
  }

  const body = new ReadableStream({ pull, cancel: (reason) => reader.cancel(reason) }, { highWaterMark: 0 });
  return new Response(body, { headers: { ...streamHeaders, ...dialect.headers } });
}
