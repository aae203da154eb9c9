// Chat Completions has no place for a result's status, yet a denied handoff that came back as `ok` would take place.
// So the status travels in the text: in isolane's own note where that tells it, and else in a label.
import type { ToolMessage, ToolStatus } from "../core/index.ts";
import { resultText } from "../provider/index.ts";

const LABEL = /^\[status: (ok|error|timeout|interrupted|abandoned|denied)]\n/;
const EDITED_INPUT = /^\[approved with this input instead: .*\n/;
const WAITING = "[pending: this tool call is waiting for an answer]";

/** The status that a text tells. Only a whole note counts, so a page that starts with "[error: " is still a page. */
function statusIn(text: string): ToolStatus {
  if (text === WAITING) return "pending";
  const note = text.replace(EDITED_INPUT, "");
  if (!note.endsWith("]")) return "ok";
  if (note.startsWith("[error: ")) return "error";
  const told = /^\[(timeout|interrupted|abandoned|denied|pending): (a step of )?(this tool call|the sub-agent) /;
  const status = (told.exec(note)?.[1] ?? "ok") as ToolStatus;
  // What this call needs in order to go on, a sub-agent's history or an edited input, is lost.
  return status === "pending" ? "abandoned" : status;
}

/** The result as `toOpenAI` writes it: labelled if `readStatus` would otherwise get it wrong. */
export function withStatus(result: ToolMessage): ToolMessage {
  const text = resultText(result);
  const status = result.status === "pending" && text !== WAITING ? "abandoned" : result.status;
  if (statusIn(text) === status && !LABEL.test(text)) return result;
  const { input: _, ...rest } = result;
  const files = result.content.filter(({ type }) => type === "file");
  return { ...rest, content: [{ type: "text", text: `[status: ${status}]\n${text}` }, ...files] };
}

/** A tool message's status, and its text without the label. */
export function readStatus(text: string): { status: ToolStatus; text: string } {
  const label = LABEL.exec(text);
  if (!label) return { status: statusIn(text), text };
  return { status: label[1] as ToolStatus, text: text.slice(label[0].length) };
}
