import { type Message, type ModelRequest, type ToolMessage, textOf } from "isolane";
import { scriptedModel } from "isolane/testing";
import { DEMO } from "./catalog.ts";
import { type Line, scenes } from "./scenes.ts";

function replyTo(messages: readonly Message[]): Line {
  const at = messages.findLastIndex(({ role }) => role === "user");
  const asked = messages[at] as Message;
  const files = asked.content.flatMap((part) => (part.type === "file" ? (part.name ?? part.mediaType) : []));
  if (files.length > 0) return { text: `I got ${files.join(" and ")}. A real model would read what you attach.` };

  const scene = scenes.find(({ cue }) => cue.test(textOf(asked)));
  if (!scene) {
    return {
      text:
        "I am a **scripted demo**, not a language model. Ask me about the *weekend*, a *hotel*, some *research*, " +
        "the *time* or *Markdown*.\n\nFor real answers, put a key in `.dev.vars`, or choose **Your own key** above.",
    };
  }
  const results = messages.slice(at).filter((message): message is ToolMessage => message.role === "tool");
  return results.length === 0 && scene.opening ? scene.opening : { text: scene.answer(results) };
}

function script({ messages }: ModelRequest) {
  const reply = replyTo(messages);
  const tokens = (value: unknown): number => Math.ceil(JSON.stringify(value).length / 4);
  return { ...reply, usage: { input: tokens(messages.map(textOf)), output: tokens(reply) } };
}

/** Needs no key. Its token counts are rough, and its price is made up. */
export const demoModel = scriptedModel(script, {
  id: DEMO.label,
  price: { input: 1, output: 8 },
  delayMs: 30,
  keepRequests: false,
});
