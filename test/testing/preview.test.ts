import { agent, fallback, textOf, tool } from "isolane";
import { scopeOf } from "isolane/extension";
import { preview, scriptedModel } from "isolane/testing";
import { expect, test } from "vitest";
import * as z from "zod";

function setUp(...middleware) {
  const ran = [];
  const act = tool({ description: "Acts", input: z.object({ n: z.number() }), execute: () => ran.push("act") });
  const model = scriptedModel(() => "Hi");
  const instructions = ({ app }) => `Serve ${app}.`;
  return { ran, model, bot: agent({ model, instructions, tools: { act, hidden: act }, middleware }) };
}

test("it is the request that a run sends, after every hook, and no model is called", async () => {
  const { bot, model } = setUp({
    activeTools: () => ["act"],
    model: (request, next) => next({ ...request, instructions: `${request.instructions} Be brief.` }),
  });
  const history = [{ id: "1", role: "user", content: "Earlier" }];
  const options = { app: "Ada", history, settings: { temperature: 0 } };
  const input = { id: "2", role: "user", content: "Now" };
  const shown = await preview(bot, input, options);
  expect(model.requests).toEqual([]);
  await bot.run(input, options);
  const [{ instructions, messages, tools, settings }] = model.requests;
  expect(shown).toEqual({ model: "scripted", instructions, messages, tools, settings });
  expect([instructions, tools.length, messages.map(textOf)]).toEqual(["Serve Ada. Be brief.", 1, ["Earlier", "Now"]]);
});

test("neither a fallback nor a hook that tries again reaches a model, and clean-ups run", async () => {
  const other = scriptedModel(["Hi"]);
  let cleaned = false;
  const { bot, model } = setUp({
    model(request, next, ctx) {
      scopeOf(ctx).defer(() => {
        cleaned = true;
      });
      return next(request).catch(() => next({ ...request, model: other }));
    },
  });
  expect((await preview(bot.with({ model: fallback(model, other) }), "Hi")).model).toBe("scripted | scripted");
  expect([model.requests, other.requests, cleaned]).toEqual([[], [], true]);
});

test("a hook's own model call is refused", async () => {
  const { bot, model } = setUp({
    async prepareTurn(turn, ctx) {
      await scopeOf(ctx).callModel({ model: turn.model, messages: turn.messages });
      return turn;
    },
  });
  await expect(preview(bot, "Hi")).rejects.toThrow("preview() calls no model");
  expect(model.requests).toEqual([]);
});

test("the calls in a hook's own reply do not run", async () => {
  const { bot, ran } = setUp({
    model: () => ({ content: [{ type: "tool-call", id: "a", name: "act", input: { n: 1 } }] }),
  });
  await expect(preview(bot, "Hi")).rejects.toThrow("a middleware replied by itself");
  await expect(preview(bot, { answers: [] })).rejects.toThrow("not answers");
  expect(ran).toEqual([]);
});

test("what would fail the run fails the preview", async () => {
  await expect(preview(setUp({ run: () => Promise.reject(new Error("Blocked")) }).bot, "Hi")).rejects.toThrow(
    "Blocked",
  );
  await expect(preview(setUp().bot, "Hi", { modle: 1 })).rejects.toThrow('Unknown key "modle"');
  await expect(preview({}, "Hi")).rejects.toThrow("must be an agent");
});
