import { createParser } from "eventsource-parser";
import type { Event } from "../../core/types/events.ts";
import type { Message } from "../../core/types/messages.ts";
import type { Exchange } from "../protocol.ts";
import { streamHeaders } from "../sse.ts";
import { withFileLinks } from "./file-links.ts";
import { UiEventConverter, type UiStreamEvent } from "./ui-events.ts";

/** An object is sent as JSON, and a string as it is. */
export type Frame = object | string;

export interface StreamFormat {
  readonly headers?: Record<string, string>;
  readonly opening: readonly Frame[];
  readonly translate: (event: UiStreamEvent) => readonly Frame[];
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
  readonly known: readonly Message[];
  readonly replayed: readonly Message[];
}

/** Rewrites one of our event streams in another format. It reads only as fast as it is read. */
export function relay(exchange: Exchange, response: Response, format: StreamFormat, earlier?: Earlier): Response {
  if (!response.ok || !response.body) return response;
  const reader = response.body.getReader();
  const decoder = new TextDecoder();
  const encoder = new TextEncoder();
  const converter = new UiEventConverter();
  let out = "";
  let ended = false;

  function write(frames: readonly Frame[]): void {
    for (const frame of frames) out += `data: ${typeof frame === "string" ? frame : JSON.stringify(frame)}\n\n`;
  }

  function take(event: Event): void {
    ended ||= event.type === "end";
    const linked = event.type === "message" ? { ...event, message: withFileLinks(exchange, event.message) } : event;
    write(converter.convert(linked).flatMap(format.translate));
  }

  const parser = createParser({
    onEvent: ({ data }) => take(JSON.parse(data)),
    onComment() {
      out ||= ":\n\n";
    },
  });
  write(format.opening);
  for (const message of earlier?.known ?? []) converter.convert({ type: "message", message });
  for (const message of earlier?.replayed ?? []) take({ type: "message", message });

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
  return new Response(body, { headers: { ...streamHeaders, ...format.headers } });
}
