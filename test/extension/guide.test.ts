// Runs the examples of docs/extensions.md as they are written there.
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { transformSync } from "esbuild";
import * as isolane from "isolane";
import * as extension from "isolane/extension";
import { compaction, memoryStore, session } from "isolane/session";
import { expect, test, vi } from "vitest";
import * as z from "zod";
import { act, calling, never, rejection, resultTexts, scripted, statusesOf, viaJson } from "../core/kit.ts";
import { root } from "../support/setup.ts";

const packages = { isolane, "isolane/extension": extension, zod: z };
const blocks = [...readFileSync(join(root, "docs/extensions.md"), "utf8").matchAll(/^```ts\n(.*?)^```/gms)];
const { withShell, meter, pipeline, booking } = Object.assign(
  {},
  ...blocks.map(([, source]) => {
    const module = { exports: {} };
    const { code } = transformSync(source, { loader: "ts", format: "cjs" });
    new Function("module", "require", code)(module, (name) => packages[name]);
    return module.exports;
  }),
);
const call = (name, input) => ({ calls: [{ id: name, name, input }] });
const yes = ({ pending }) => pending.map(({ call }) => ({ callId: call.id, approved: true }));

function shells(exec = async (command) => command) {
  const opened = [];
  const middleware = withShell(async () => {
    const shell = { exec: vi.fn(exec), close: vi.fn() };
    opened.push(shell);
    return shell;
  });
  return { opened, middleware: [middleware] };
}

test("each run has one shell of its own, which is closed once", async () => {
  const { opened, middleware } = shells();
  const script = ({ messages }) =>
    messages.length < 5 ? { calls: [{ name: "shell", input: { command: "ls" } }] } : "ok";
  const { bot } = scripted(script, { middleware });
  await Promise.all([bot.run("one"), bot.run("two")]);
  expect(opened.map(({ exec, close }) => [exec.mock.calls.length, close.mock.calls.length])).toEqual([
    [2, 1],
    [2, 1],
  ]);
});

test("the shell is closed after a failure and after a stop too", async () => {
  const failing = shells();
  await rejection(
    scripted([call("shell", { command: "ls" }), new Error("down")], { middleware: failing.middleware }).bot.run("go"),
  );
  const controller = new AbortController();
  const stopped = shells(() => {
    controller.abort();
    return never();
  });
  const { bot } = scripted([call("shell", { command: "ls" })], { middleware: stopped.middleware, abortGraceMs: 20 });
  expect((await bot.run("go", { signal: controller.signal })).status).toBe("aborted");
  for (const { opened } of [failing, stopped]) expect(opened[0].close).toHaveBeenCalledOnce();
});

test("the meter sees steps, a failed try, a summary and a sub-agent, and they add up", async () => {
  const usage = (input) => ({ input, output: 0 });
  const { bot: child } = scripted([{ text: "found", usage: usage(1) }]);
  const { model: summariser } = scripted(() => ({ text: "gist", usage: usage(20) }));
  const { model: inner } = scripted([
    { ...call("ask", { task: "look" }), usage: usage(300) },
    { text: "done", usage: usage(4000) },
  ]);
  let tries = 0;
  async function generate(request, emit) {
    if (tries++ > 0) return inner.generate(request, emit);
    emit({ type: "usage", usage: usage(50_000) });
    throw new isolane.AgentError("context-overflow", "Too long.");
  }
  const charge = vi.fn();
  const bot = isolane.agent({
    model: { id: "main", generate },
    tools: { ask: isolane.subagent(child, { description: "Asks" }) },
    middleware: [meter(charge), compaction({ model: summariser })],
  });
  const history: any = ["user", "assistant"].map((role) => ({ role, content: "word ".repeat(500) }));
  const result = await bot.run("go", { history, app: { userId: "ada" } });
  expect(charge.mock.calls.map(([user, , tokens]) => [user, tokens])).toEqual(
    [50_000, 20, 300, 1, 4000].map((tokens) => ["ada", tokens]),
  );
  expect(result.usage.input).toBe(54_321);
});

test.each(["plain runs", "a session"])("the pipeline pauses with its second child and goes on, in %s", async (way) => {
  const publish = vi.fn(() => "published");
  const writer = scripted(["An article."]);
  const publisher = scripted([calling("publish"), "It is out."], {
    tools: { publish: act(publish, { needsApproval: true }) },
  });
  const tools = { write: pipeline(writer.bot, publisher.bot) };
  const { bot } = scripted([call("write", { topic: "otters" }), "done"], { tools });
  const chat = session(bot, { store: memoryStore(), id: "s" });

  const paused = await (way === "a session" ? chat : bot).run("go");
  expect(paused.pending).toMatchObject([{ call: { name: "publish" }, via: ["write"] }]);
  expect(publish).not.toHaveBeenCalled();
  const result = await (way === "a session"
    ? chat.resume(yes(paused))
    : bot.resume(yes(paused), { history: viaJson(paused.messages) }));
  expect(resultTexts(result)).toEqual(["It is out."]);
  expect([writer.model.requests.length, publish.mock.calls.length]).toEqual([1, 1]);
  expect(isolane.textOf(publisher.model.requests[0].messages[0])).toBe("An article.");
});

test.each([true, false])("the booking is made at the quoted price only if approved: %s", async (approved) => {
  const airline = { quote: vi.fn(async () => ({ offerId: "offer-7", euros: 90 })), book: vi.fn(async () => "booked") };
  const { bot } = scripted([call("fly", { flight: "SK1" }), "done"], { tools: { fly: booking(airline) } });
  const paused = await bot.run("go");
  expect(paused.pending).toMatchObject([{ call: { id: "fly/price", input: { euros: 90 } } }]);
  const result = await bot.resume([{ callId: "fly/price", approved }], { history: viaJson(paused.messages) });
  expect(statusesOf(result)).toEqual([approved ? "ok" : "error"]);
  expect([airline.quote.mock.calls.length, airline.book.mock.calls]).toEqual([1, approved ? [["offer-7"]] : []]);
});
