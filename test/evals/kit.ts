import { agent, textOf, tool } from "isolane";
import { evaluate } from "isolane/evals";
import { scriptedModel } from "isolane/testing";
import * as z from "zod";

export const price = { input: 1, output: 2 };
export const usage = { input: 1000, output: 500 };

/** An agent whose reply is a function of the last message's text. Each request costs 0.002. */
export function replying(reply, options = {}) {
  const model = scriptedModel(
    async (request) => {
      const turn = await reply(textOf(request.messages.at(-1)), request);
      return turn instanceof Error ? turn : { usage, ...(typeof turn === "string" ? { text: turn } : turn) };
    },
    { price },
  );
  return { ...agent({ model, retries: 0, ...options }), model };
}

export const echo = () => replying((text) => text);

export const numbered = (length: number) => Array.from({ length }, (_, index) => ({ input: String(index) }));

/** A report in which case `index` scores `scores[index]`. */
export function reportWith(scores: readonly (number | boolean | null)[]) {
  return evaluate(echo(), numbered(scores.length), { scorers: { score: ({ input }) => scores[Number(input)]! } });
}

/** Asks for an order's id, and then refunds it if a person approves. */
export function shop() {
  const refunded: unknown[] = [];
  const refund = tool({
    description: "Refunds an order",
    input: z.object({ order: z.string() }),
    needsApproval: true,
    execute(input) {
      refunded.push(input);
      return `Refunded ${input.order}`;
    },
  });
  const bot = replying(
    (text, { messages }) => {
      const last = messages.at(-1);
      if (last.role === "tool") return last.status === "ok" ? `Done. ${text}.` : "I may not.";
      const order = text.match(/[A-Z]-\d+/)?.[0];
      return order ? { calls: [{ name: "refund", input: { order } }] } : "Which order?";
    },
    { tools: { refund } },
  );
  return { bot, refunded };
}

/** Seeded uniform numbers in [0, 1). */
export function seeded(seed: number) {
  let state = seed;
  return () => {
    state = (state + 0x9e3779b9) | 0;
    let mixed = Math.imul(state ^ (state >>> 16), 0x21f0aaad);
    mixed = Math.imul(mixed ^ (mixed >>> 15), 0x735a2d97);
    return ((mixed ^ (mixed >>> 15)) >>> 0) / 2 ** 32;
  };
}
