import type { Message } from "../../core/types/messages.ts";
import { isString } from "../../core/util/check.ts";
import { isReference } from "../../session/files/references.ts";
import type { Exchange } from "../protocol.ts";

/** Other front ends put a file's `url` straight into the page, so they get its route in place of its reference. */
export function withFileLinks({ request, route }: Exchange, message: Message): Message {
  const { origin, pathname } = new URL(request.url);
  // Behind a proxy the server may not know its own origin, so only a page on another one is given it.
  const isCrossOrigin = request.headers.has("origin") && request.headers.get("sec-fetch-site") !== "same-origin";
  const base = `${isCrossOrigin ? origin : ""}${pathname.slice(0, -route.length)}/files/`;
  const content = message.content.map((part) =>
    part.type === "file" && isReference(part.url) ? { ...part, url: base + encodeURIComponent(part.url) } : part,
  );
  return { ...message, content } as Message;
}

/** The reference in such a link, which comes back with an edit. Any other URL stays as it is. */
export function referenceIn(url: unknown): unknown {
  if (!isString(url) || url.startsWith("data:")) return url;
  const last = url.split("/files/").at(-1)?.replace("%3A", ":") ?? "";
  return isReference(last) ? last : url;
}
