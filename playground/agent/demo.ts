import {
  type Message,
  type Model,
  type ModelRequest,
  type Piece,
  type ToolMessage,
  textOf,
  type UserMessage,
} from "isolane";
import { scriptedModel } from "isolane/testing";
import { DEMO } from "./catalog.ts";
import { type Line, reportOutcome, scenes } from "./scenes.ts";
import { wait } from "./wait.ts";

const PIECE_MS = 30;

function replyTo(messages: readonly Message[]): Line {
  const at = messages.findLastIndex(({ role }) => role === "user");
  const asked = messages[at] as UserMessage;
  if (asked.notice?.type === "call") {
    // The first and last parts of a notice only tell a model how to read it.
    const outcome = textOf({ ...asked, content: asked.content.slice(1, -1) });
    return { text: reportOutcome(asked.notice.name, asked.notice.status, outcome) };
  }
  const files = asked.content.flatMap((part) => (part.type === "file" ? (part.name ?? part.mediaType) : []));
  if (files.length > 0) return { text: `I got ${files.join(" and ")}. A real model would read what you attach.` };

  const scene = scenes.find(({ cue }) => cue.test(textOf(asked)));
  if (!scene) {
    return {
      text:
        "I am a **scripted demo**, not a language model. Ask me about the *weekend*, a *plan*, a *hotel*, " +
        "a *refund*, some *research*, the *time* or *Markdown*.\n\nFor real answers, put a key in `.dev.vars`, or choose **Your own key** above.",
    };
  }
  const results = messages.slice(at).filter((message): message is ToolMessage => message.role === "tool");
  return results.length === 0 && scene.opening ? scene.opening : { text: scene.answer(results, textOf(asked)) };
}

function script({ messages }: ModelRequest) {
  const reply = replyTo(messages);
  const tokens = (value: unknown): number => Math.ceil(JSON.stringify(value).length / 4);
  return { ...reply, usage: { input: tokens(messages.map(textOf)), output: tokens(reply) } };
}

const scripted = scriptedModel(script, { delayMs: PIECE_MS, keepRequests: false });

/** Needs no key. Its token counts are rough, and its price is made up. */
export const demoModel: Model = {
  id: DEMO.label,
  price: { input: 1, output: 8 },
  // A scripted model gives a call's input in one piece. This one writes it bit by bit, as a real model does.
  async generate(request, emit) {
    const inputs: Extract<Piece, { type: "tool-input" }>[] = [];
    const reply = await scripted.generate(request, (piece) =>
      piece.type === "tool-input" ? inputs.push(piece) : emit(piece),
    );
    for (const input of inputs) {
      for (const text of input.text.match(/.{1,6}/gsu) ?? []) {
        emit({ ...input, text });
        await wait(PIECE_MS, request.signal);
      }
    }
    return reply;
  },
};
