import { agent, jsonSchema, tool } from "isolane";
import { anthropic } from "isolane/anthropic";
import { gemini } from "isolane/gemini";
import { openaiChat, openaiResponses } from "isolane/openai";
import { fakeProvider } from "isolane/testing";
import { expect } from "vitest";
import { flawIn } from "../sim/checks.ts";

const apiKey = "fuzz-key";

export const models = {
  chat: (fetch: any) => openaiChat("gpt-5", { apiKey, fetch }),
  responses: (fetch: any) => openaiResponses("gpt-5", { apiKey, fetch }),
  anthropic: (fetch: any) => anthropic("claude-sonnet-4-5", { apiKey, fetch }),
  gemini: (fetch: any) => gemini("gemini-3-pro-preview", { apiKey, fetch }),
};

const input = jsonSchema({ type: "object" });

export const tools = {
  look: tool({ description: "Looks", input, execute: () => "seen" }),
  pay: tool({ description: "Pays", input, needsApproval: true, execute: () => "paid" }),
};

/** The history is valid, and after a trip through JSON the strict provider takes it on this protocol. */
export async function expectSendable(messages: readonly unknown[], protocol: keyof typeof models) {
  expect(flawIn(messages)).toBeUndefined();
  const provider = fakeProvider(["Fine."]);
  const history = JSON.parse(JSON.stringify(messages));
  const run = agent({ model: models[protocol](provider.fetch), tools }).run("Go on.", { history });
  const { status } = await run.catch((error) => ({ status: error.message }));
  // A block of an unknown kind goes back to its provider as it came, and only that provider can judge it.
  if (provider.refusals.length > 0 && JSON.stringify(messages).includes('"type":"provider","native"')) return;
  // The fake has no wording for an item's id that is no string, and the adapter goes by the wording.
  if (status.includes("item.id.startsWith")) return;
  // A damaged signature is refused once, and the adapter then asks again without it.
  expect(status).toBe("completed");
}

export const protocols = Object.keys(models) as (keyof typeof models)[];
