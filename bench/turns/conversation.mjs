// The agent that is measured, and logs of any age for it.
import { agent } from "isolane";
import { pieces, question } from "./words.mjs";

const model = {
  id: "bench",
  contextWindow: 128_000,
  async generate(_request, emit) {
    for (const text of pieces) emit({ type: "text", text });
    return { content: pieces.join("") };
  },
};

export const assistant = agent({ model });

const message = (role, text) => ({ id: crypto.randomUUID(), role, content: [{ type: "text", text }] });

/** Appends the entries that `turns` runs would have left, with all but the last ten summarised. Gives their number. */
export async function seed(store, id, turns) {
  const entries = Array.from({ length: turns }, () => [
    { type: "run", run: crypto.randomUUID() },
    { type: "message", message: message("user", question) },
    { type: "message", message: { ...message("assistant", pieces.join("")), model: model.id, finish: "stop" } },
    { type: "end", status: "completed", usage: { input: 0, output: 0 } },
  ]).flat();
  const compacted = { at: entries.at(-2).message.id, from: entries.at(-39).message.id, summary: question };
  entries.push({ type: "compact", compacted });
  for (let at = 0; at < entries.length; at += 2000) {
    const batch = entries
      .slice(at, at + 2000)
      .map((each) => ({ v: 1, id: crypto.randomUUID(), at: Date.now(), ...each }));
    if (!(await store.append(id, at, batch))) throw new Error(`The log "${id}" is in use.`);
  }
  return entries.length;
}
