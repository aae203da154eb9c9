import { AgentError, agent } from "isolane";
import { memoryStore, session } from "isolane/session";
import { fakeProvider } from "isolane/testing";
import { expect, test } from "vitest";
import { idOf, keyOf, keyRange } from "../../src/session/stores/keys.ts";
import { flawIn } from "../sim/checks.ts";
import { forSeeds, mutate, orRefusal, text } from "./generate.ts";
import { models, tools } from "./samples.ts";

function assistant() {
  const { fetch } = fakeProvider(({ messages }) =>
    messages.at(-1)?.text === "Pay" ? { calls: [{ name: "look" }, { name: "pay" }] } : "Fine.",
  );
  return agent({ model: models.chat(fetch), tools });
}

async function sampleLog() {
  const store = memoryStore();
  const chat = session(assistant(), { store, id: "a" });
  await chat.rewind((await chat.run("Oops")).messages[0]!.id);
  await chat.run("Hi");
  await chat.steer("Quickly");
  await chat.run("Hi again");
  await chat.compact();
  const { pending } = await chat.run("Pay");
  await chat.resume([{ callId: pending[0]!.call.id, approved: true, always: true }]);
  return store.read("a");
}

test("a damaged log is refused with an AgentError, or gives a valid history", async () => {
  const log = await sampleLog();
  const outcomes = new Set<string>();
  await forSeeds(300, async (random, show) => {
    const kept = log.slice(0, random.int(log.length - 9, log.length));
    const from = random.pick([0, kept.length - 4]);
    const entries = [...kept.slice(0, from), ...show([mutate(random, kept.slice(from))].flat())];
    const store = {
      read: async (_: string, at = 0) => structuredClone(entries.slice(at)),
      append: async (_: string, at: number, added: readonly unknown[]) =>
        at === entries.length && entries.push(...added) > 0,
      delete: async () => {},
    };
    const chat = session(assistant(), { store, id: "a" });
    await orRefusal(() => chat.pending());
    for (const step of [chat.messages, chat.recover, () => chat.run("Go on")]) {
      const outcome: any = await orRefusal<unknown>(() => step());
      outcomes.add(outcome?.code ?? "read");
      if (!(outcome instanceof AgentError)) expect(flawIn(outcome?.messages ?? outcome ?? [])).toBeUndefined();
    }
  });
  expect([...outcomes]).toEqual(expect.arrayContaining(["read", "store"]));
});

test("SQL keys are printable ASCII, give their ids back, and keep their order and their prefixes", () =>
  forSeeds(3000, (random, show) => {
    const [id, other, prefix] = show([text(random, 4) || "a", text(random, 4) || "b", text(random, 1)]) as [
      string,
      string,
      string,
    ];
    const key = keyOf(id);
    expect(key).toMatch(/^[!-~]+$/);
    expect(idOf(key)).toBe(id);
    expect(key < keyOf(other)).toBe(id < other);
    const { low, high } = keyRange({ prefix, after: other });
    expect(low <= key && key < high).toBe(id > other && id.startsWith(prefix));
  }));
