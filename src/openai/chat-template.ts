// A server of open models renders the history through the model's Jinja chat template, and the template raises an
// error on a history that it was not trained on. The rules here are those of Gemma, Llama, Mistral and Qwen.
import { type AssistantMessage, type Message, type Part, type ToolMessage, textOf } from "../core/index.ts";
import { argumentsOf, resultText } from "../provider/index.ts";
import type { Quirks } from "./servers.ts";

/** What a template demands, beyond one system message at the start and a user and an assistant who take turns. */
export interface TemplateRules {
  readonly noSystemRole?: boolean;
  /** Calls and results are told in words. */
  readonly noToolRole?: boolean;
  readonly oneCallPerMessage?: boolean;
  /** Call ids are nine alphanumerics. */
  readonly shortIds?: boolean;
}

const OPEN_MODEL = /gemma|llama|qwen|[a-z]stral|mixtral|pixtral/i;
const CLOSED_MODEL = /gpt-[3-9]|(^|\/)o\d|claude|gemini|grok/i;

/** The rules that a model's name and server give away. There are none for a model that takes roles in any order. */
export function templateRulesOf(model: string, { anyRoleOrder, mistral }: Quirks): TemplateRules | undefined {
  if (!mistral && !OPEN_MODEL.test(model) && (anyRoleOrder || CLOSED_MODEL.test(model))) return undefined;
  return {
    // Gemma 3 has a system role of sorts, but Google's own server refuses it.
    noSystemRole: /gemma-?(2|1\.1|7b)/i.test(model) || (anyRoleOrder && /gemma-?3/i.test(model)),
    oneCallPerMessage: /llama.?v?3/i.test(model),
    shortIds: mistral || /[a-z]stral|mixtral|pixtral/i.test(model),
  };
}

/** The rule behind each template's error, for a model whose name did not give it away. */
export const TEMPLATE_ERRORS: readonly (readonly [keyof TemplateRules, RegExp])[] = [
  ["noSystemRole", /system role (is )?not supported|developer instruction is not enabled/i],
  // The turns that were sent did alternate, so this template counts a tool's result as a turn. Gemma 2 and 3 do.
  ["noToolRole", /roles (must|have to) alternate/i],
  ["oneCallPerMessage", /single tool.calls/i],
  ["shortIds", /tool call id.*length (of )?9/i],
];

export const ACKNOWLEDGEMENT = "Noted.";
export const GO_ON = "Continue.";

const text = (words: string): Part => ({ type: "text", text: words });
const isCall = (part: Part): boolean => part.type === "tool-call";
const userSays = (...content: Part[]): Message => ({ id: "", role: "user", content });
const userFiller: Message = { id: "", role: "user", content: [{ type: "text", text: GO_ON }] };
const assistantFiller: Message = { id: "", role: "assistant", content: [{ type: "text", text: ACKNOWLEDGEMENT }] };

function callsInWords(message: Message): Message {
  const tell = (part: Part): Part =>
    part.type === "tool-call" ? text(`\n(I called ${part.name} with ${JSON.stringify(argumentsOf(part))}.)`) : part;
  return { ...message, content: message.content.map(tell) };
}

function resultInWords(result: ToolMessage): Message {
  const files = result.content.filter(({ type }) => type === "file");
  return userSays(text(`<tool_result name="${result.name}">${resultText(result)}</tool_result>`), ...files);
}

/** One message for each call. The first has all else that the reply holds. */
function splitCalls(message: Message): Message[] {
  const [first, ...others] = message.content.filter(isCall);
  const opening = message.content.filter((part) => part === first || !isCall(part));
  return [opening, ...others.map((call) => [call])].map((content) => ({ ...message, content }));
}

/** The messages that stand for one which the template cannot take as it is. */
function rewrite(message: Message, rules: TemplateRules): Message[] {
  if (message.role === "tool") return [resultInWords(message)];
  if (message.role !== "assistant") return [userSays(text("<system>"), ...message.content, text("</system>"))];
  return rules.noToolRole ? [callsInWords(message)] : splitCalls(message);
}

function needsRewrite({ role, content }: Message, { noToolRole, oneCallPerMessage }: TemplateRules): boolean {
  if (role !== "assistant") return role === "system" || (role === "tool" && Boolean(noToolRole));
  return noToolRole ? content.some(isCall) : Boolean(oneCallPerMessage) && content.filter(isCall).length > 1;
}

const isSilent = ({ content }: AssistantMessage): boolean =>
  !content.some((part) => isCall(part) || (part.type === "text" && part.text));

const speakerOf = (message: Message): unknown => (message as { name?: string }).name;

/** A history as far as it has been fitted. */
interface Progress {
  readonly system: string;
  readonly read: Message[];
  readonly messages: Message[];
  /** The later calls of a reply that was split. Each goes right before its own result. */
  laterCalls: Message[];
}

/**
 * Puts histories into the form that a template takes. Within a run, a message that it makes is the same object in
 * every request, so that `historyWriter` does not write it again.
 */
export class TemplateFitter {
  readonly rules: TemplateRules;
  readonly #rewritten = new WeakMap<Message, Message[]>();
  /** By the second of the two messages. */
  readonly #merged = new WeakMap<Message, { first: Message; both: Message }>();
  #systemAsUser: Message | undefined;
  #progress: Progress | undefined;

  constructor(rules: TemplateRules) {
    this.rules = rules;
  }

  /** Gives the one system prompt, and the messages that follow it. */
  fit(instructions: string, history: readonly Message[]): { system: string; messages: Message[] } {
    // Copying a frozen array is several times faster than reading it by index.
    const given = [...history];
    const isOpening = ({ role, content }: Message): boolean =>
      role === "system" && content.every(({ type }) => type === "text");
    let at = 0;
    while (at < given.length && isOpening(given[at] as Message)) at++;
    const system = [instructions, ...given.slice(0, at).map(textOf)].filter(Boolean).join("\n\n");
    const progress = this.#continued(system, given) ?? this.#begun(system, given.slice(0, at));
    const { read, messages } = progress;
    this.#progress = progress;
    for (at = read.length; at < given.length; at++) {
      const message = given[at] as Message;
      read.push(message);
      const call = message.role === "tool" && messages.at(-1)?.role === "tool" && progress.laterCalls.shift();
      if (call) messages.push(call);
      if (!needsRewrite(message, this.rules)) this.#append(messages, message);
      else {
        progress.laterCalls = [...this.#rewrite(message)];
        this.#append(messages, progress.laterCalls.shift() as Message);
      }
    }
    return {
      system: this.rules.noSystemRole ? "" : system,
      messages: messages.length > 0 ? [...messages] : [userFiller],
    };
  }

  /** Most requests only add to the last one's history, and go on from where that was fitted to. */
  #continued(system: string, given: readonly Message[]): Progress | undefined {
    if (this.#progress?.system !== system) return undefined;
    const { read } = this.#progress;
    let same = 0;
    while (same < read.length && read[same] === given[same]) same++;
    return same === read.length ? this.#progress : undefined;
  }

  #begun(system: string, opening: Message[]): Progress {
    const isSentAsUser = system && this.rules.noSystemRole;
    if (isSentAsUser && textOf(this.#systemAsUser) !== system) this.#systemAsUser = userSays(text(system));
    return { system, read: opening, messages: isSentAsUser ? [this.#systemAsUser as Message] : [], laterCalls: [] };
  }

  #rewrite(message: Message): Message[] {
    const rewritten = this.#rewritten.get(message) ?? rewrite(message, this.rules);
    this.#rewritten.set(message, rewritten);
    return rewritten;
  }

  /** Calls and their results count as no turn, so the assistant must also speak between a result and the user. */
  #append(messages: Message[], message: Message): void {
    const last = messages.at(-1);
    if (message.role === "assistant") {
      if (isSilent(message)) return;
      if (!last || last.role === "assistant") messages.push(userFiller);
    } else if (message.role === "user" && last && last.role !== "assistant") {
      if (last.role === "user" && speakerOf(last) === speakerOf(message)) {
        messages[messages.length - 1] = this.#merge(last, message);
        return;
      }
      messages.push(assistantFiller);
    }
    messages.push(message);
  }

  #merge(first: Message, second: Message): Message {
    const known = this.#merged.get(second);
    if (known?.first === first) return known.both;
    const both = { ...second, content: [...first.content, text("\n\n"), ...second.content] };
    this.#merged.set(second, { first, both });
    return both;
  }
}
