// A slip is a reply that claims to be an answer and is none. It becomes a retryable error, so that the run's `retries`
// bound it, count its tokens and announce it.
import { AgentError } from "../core/error.ts";
import { textOf } from "../core/messages/read.ts";
import type { Message } from "../core/types/messages.ts";
import type { ModelRequest } from "../core/types/model.ts";
import { parseJson } from "../core/util/json.ts";
import type { ReplyDraft } from "./draft.ts";

/** What opens a call in the native formats of Qwen, Hermes, GLM, Claude, DeepSeek, Kimi, Mistral, Llama and gpt-oss. */
const CALL_MARKUP =
  /<[|｜\w:]{0,12}(tool[_▁]?(call|use|code)|function[_=]|invoke |DSML|python_tag)|\[TOOL_(CALLS|REQUEST)]|to=functions\.|default_api[.:]/gi;
/** How far after the opening a call's name may come. */
const NAME_WITHIN_CHARS = 2000;

/**
 * The error for a reply in which the model slipped, such as one that announces a call and makes none. The run asks
 * again at once.
 */
export function slipError(message: string): AgentError {
  return new AgentError("provider", message, { retryable: true, retryAfterMs: 0 });
}

/** Whether the text has markup that calls one of the tools. Markup in a code span or a fence is only being quoted. */
function hasCallMarkup(text: string, names: readonly string[]): boolean {
  if (text.search(CALL_MARKUP) < 0) return false;
  const prose = text.replace(/```[^`]*```|`[^`\n]*`/g, "").trim();
  const endsLikeCall = /[>\])}]$/.test(prose);
  for (const { index } of prose.matchAll(CALL_MARKUP)) {
    if (index === 0 && endsLikeCall) return true;
    const opensLine = index === 0 || prose[index - 1] === "\n";
    const following = prose.slice(index, index + NAME_WITHIN_CHARS);
    if ((opensLine || endsLikeCall) && names.some((name) => following.includes(name))) return true;
  }
  return false;
}

/** Whether the whole text is a call to one of the tools: as JSON, or as the Python that Llama and Gemma write. */
function isBareCall(text: string, names: readonly string[], wantsJson: boolean): boolean {
  const python = /^(?:\[|```tool_code\s+(?:print\()?(?:default_api\.)?)([\w-]+)\(/.exec(text);
  if (python) return names.includes(python[1] as string);
  if (wantsJson || !/^[[{`]/.test(text)) return false;
  const value = parseJson(text.replace(/^```\w*|```$/g, ""));
  const first = Object(Array.isArray(value) ? value[0] : value);
  const call = Object(first.function ?? first);
  return names.includes(call.name) && ("arguments" in call || "parameters" in call) && !("description" in call);
}

function isCallInText({ tools, settings, output }: ModelRequest, text: string): boolean {
  if (tools.length === 0 || settings.toolChoice === "none") return false;
  const names = tools.map(({ name }) => name);
  return hasCallMarkup(text, names) || isBareCall(text, names, output !== undefined);
}

/**
 * Whether a model that says nothing after a tool's result means to. It must have spent tokens on ending its turn, and
 * either have spoken beside its call or have been asked a second time.
 */
function isSilentOnPurpose({ messages, context }: ModelRequest, { usage }: ReplyDraft): boolean {
  if (!usage || usage.output <= (usage.reasoning ?? 0)) return false;
  if (textOf(messages.findLast(({ role }) => role === "assistant")).trim()) return true;
  const askedAgain = context?.scope?.state(isSilentOnPurpose, () => new Set<string>());
  const { id } = messages.at(-1) as Message;
  if (!askedAgain || askedAgain.has(id)) return true;
  askedAgain.add(id);
  return false;
}

/** Throws if a finished reply is a call that came as text, or a silence where the answer was due. */
export function rejectSlip(request: ModelRequest, draft: ReplyDraft): void {
  const { parts, finish } = draft;
  if ((finish !== "stop" && finish !== "tool-calls") || parts.some(({ type }) => type === "tool-call")) return;
  const joined = (type: string): string =>
    parts
      .map((part) => (part.type === type && part.text) || "")
      .join("")
      .trim();
  const text = joined("text");
  const reasoning = text ? "" : joined("reasoning");
  if (isCallInText(request, text || reasoning)) {
    throw slipError(
      "The model wrote a tool call as text. If it always does, turn on the server's tool-call parser for this model.",
    );
  }
  const isEmpty = !text && !parts.some(({ type }) => type === "file" || type === "provider");
  if (isEmpty && request.messages.at(-1)?.role === "tool" && (reasoning || !isSilentOnPurpose(request, draft)))
    throw slipError("The model gave no answer after a tool's result. If none is due, give the tool endsRun.");
}
