import { type Store, textOf, toolResult } from "isolane";
import { memoryStore } from "isolane/session";
import { describe, expect, test } from "vitest";
import { elsewhere, expectValid, failure, lines, on, worker } from "./support.ts";

describe("a store with a size limit", () => {
  function limited(state = { down: false }) {
    const store = memoryStore();
    const append: Store["append"] = (id, at, entries) =>
      state.down || JSON.stringify(entries).length > 4000
        ? Promise.reject(new Error(state.down ? "down" : "too big"))
        : store.append(id, at, entries);
    return elsewhere(store, { append });
  }

  test.each(["run", "recover", "stop"])("gets a note for a result that it refuses, at the next %s", async (next) => {
    const { assistant, signals } = worker(() => toolResult({ content: "done", data: "x".repeat(5000) }));
    const chat = on(assistant, limited());
    expect(await failure(chat.run("work"))).toMatchObject({
      code: "store",
      message: expect.stringContaining("too big"),
    });
    await (next === "run" ? chat.run("hi") : chat[next]());
    const { status, messages } = await chat.run("again");
    expect(status).toBe("completed");
    expect(messages[2].status).toBe("ok");
    expect(textOf(messages[2])).toContain("could not be stored");
    expect(signals).toHaveLength(1);
    await expectValid(messages);
  });

  test.each(["gush", "x".repeat(5000)])(
    "fails on a reply or an input that is too long, and goes on (%#)",
    async (text) => {
      const chat = on(worker().assistant, limited());
      const error = await failure(chat.run(text));
      expect([error.code, error.message]).toEqual(["store", expect.stringContaining("too big")]);
      expect(lines((await chat.run("hi")).messages).slice(-2)).toEqual(["user:hi", "assistant:fine"]);
    },
  );

  test("still gets the real result after it was merely down", async () => {
    const state = { down: false };
    const { assistant } = worker(() => {
      state.down = true;
      return "real";
    });
    const chat = on(assistant, limited(state));
    for (const text of ["work", "hi", "hi"]) expect((await failure(chat.run(text))).code).toBe("store");
    state.down = false;
    expect(textOf((await chat.run("hi")).messages[2])).toBe("real");
  });
});
