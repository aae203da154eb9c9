import type { FilePart, Part, ToolResult } from "../../core/index.ts";
import { toolFailure } from "../../extension/index.ts";
import type { Outcome } from "./exchange.ts";
import type { WirePart } from "./task-view.ts";

const BASE64_URL = /^data:[^,]*;base64,/;

/** A remote agent's parts as ours. A link stays text, so that no provider fetches what a remote agent names. */
export function fromWire(parts: readonly WirePart[]): Part[] {
  const read = parts.map(({ text, data, raw, url, mediaType, filename }): Part => {
    const type = mediaType ?? "application/octet-stream";
    const inline = raw ?? (url && BASE64_URL.test(url) ? url.replace(BASE64_URL, "") : undefined);
    if (inline && /^[\w.+-]+\/[\w.+-]+$/.test(type)) {
      return {
        type: "file",
        mediaType: type,
        url: `data:${type};base64,${inline}`,
        ...(filename && { name: filename }),
      };
    }
    const file = { file: { url: inline ? undefined : url, mediaType, filename } };
    return { type: "text", text: text ?? JSON.stringify(data === undefined ? file : data) };
  });
  return read.map((part, at) => {
    const followsText = part.type === "text" && read[at - 1]?.type === "text";
    return followsText ? { ...part, text: `\n\n${part.text}` } : part;
  });
}

export function toWire(parts: readonly Part[]): WirePart[] {
  return parts.flatMap((part) => {
    if (part.type === "text") return { text: part.text };
    return part.type === "file" ? fileToWire(part) : [];
  });
}

function fileToWire({ url, mediaType, name: filename }: FilePart): WirePart {
  if (!/^(data|https?):/.test(url)) throw new Error("a file in the conversation's file store cannot be sent on");
  return { mediaType, filename, ...(BASE64_URL.test(url) ? { raw: url.replace(BASE64_URL, "") } : { url }) };
}

/** The reason is quoted, so that a remote agent's words cannot pose as ours, and is kept from pages. */
export function failureResult({ summary, reason, mayHaveActed }: Extract<Outcome, { type: "failed" }>): ToolResult {
  const status = mayHaveActed ? "abandoned" : "error";
  const quoted = { type: "text", text: ` Reason: ${JSON.stringify(reason)}`, private: true } as const;
  return toolFailure([`[${status}: ${summary}]`, ...(reason ? [quoted] : [])], status);
}
