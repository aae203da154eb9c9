import { callsOf, textOf } from "../../core/messages/read.ts";
import type { Message, Part, Usage } from "../../core/types/messages.ts";
import { asText, clip, number, timeOf } from "../format.ts";
import { type Html, html, link } from "../html.ts";
import type { Span } from "../trace/spans.ts";

/** Longer values are cut. The entry that the row links to has them whole. */
const MAX_VALUE_CHARS = 4000;

type Detail = readonly [label: string, value: unknown];

const HIDDEN: Readonly<Record<NonNullable<Span["hidden"]>, string>> = {
  rewound: "A rewind took this out of the conversation.",
  summarised: "The model is now sent a summary in place of this.",
  shortened: "The model is now sent only the two ends of this result, if it is long.",
};

/** A few words of what was said, beside the row's name. */
export function previewOf({ call, message }: Span): string {
  if (call) return clip(asText(call.input), 120);
  if (!message) return "";
  const said = textOf({ content: message.content.filter((part) => !("private" in part)) });
  const called = callsOf(message).map(({ name }) => name);
  return clip(said || (called.length > 0 ? `→ ${called.join(", ")}` : ""), 120);
}

/** What an opened row shows. */
export function detailsOf(id: string, span: Span): Html {
  const { call, message, usage, error, hidden, start, entry, details = [], questions = [] } = span;
  const all: Detail[] = [
    ["Input", call?.input],
    ...(message ? detailsOfMessage(message) : []),
    ["Error", message ? undefined : error],
    ...questions.map(({ answer }): Detail => ["Answer", answer]),
    ...details,
    ["Tokens", usage && tokenDetails(usage)],
  ];
  const items = all.map(
    ([label, value]) =>
      value !== undefined &&
      html`<div><dt>${label}</dt><dd><pre dir="auto">${clip(asText(value, 2), MAX_VALUE_CHARS)}</pre></dd></div>`,
  );
  return html`<div class="detail">${hidden && html`<p>${HIDDEN[hidden]}</p>`}<dl>${items}</dl>
<p class="muted">${start !== undefined && `${timeOf(start)} · `}<a href="${link({ id, entry })}">Entry ${entry} as stored</a></p></div>`;
}

function detailsOfMessage(message: Message): Detail[] {
  const parts = message.content.map((part) => detailOfPart(part, message.role === "tool" ? "Result" : "Text"));
  if (message.role === "assistant") return [...parts, ["Files not sent", message.omitted]];
  if (message.role !== "tool") return parts;
  return [["Input used", message.input ?? message.repairedInput], ...parts, ["Data", message.data]];
}

/** A file is named and never loaded, and an address is never a link. */
function detailOfPart(part: Part, textLabel: string): Detail {
  switch (part.type) {
    case "text":
      return [textLabel, part.text];
    case "reasoning":
      return ["Reasoning", part.text];
    case "tool-call":
      return ["Call", `${part.name} ${asText(part.input, 2)}`];
    case "file":
      return ["File", [part.name, part.mediaType, clip(part.url, 60)].filter(Boolean).join(" · ")];
    case "source":
      return ["Source", [part.title, part.url].filter(Boolean).join(" · ")];
    default:
      return ["Provider's block", part];
  }
}

function tokenDetails({ input, output, cachedInput, cacheWrite, reasoning }: Usage): string {
  const counts = {
    in: input,
    "of them cached": cachedInput,
    "written to the cache": cacheWrite,
    out: output,
    reasoning,
  };
  return Object.entries(counts)
    .flatMap(([label, value]) => (value === undefined ? [] : `${number(value)} ${label}`))
    .join(", ");
}
