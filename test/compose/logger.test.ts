import { format } from "node:util";
import { AgentError, logger, subagent } from "isolane";
import { expect, test, vi } from "vitest";
import { about, act, calling, delegating, echoing, finish, onFakeClock, scripted } from "./kit.ts";

onFakeClock();

async function printed(bot, options = {}) {
  const lines = [];
  await finish(bot.run("Go", { onEvent: logger({ write: (line) => lines.push(line), ...options }) }).catch(() => {}));
  return lines;
}

test("a run reads as a transcript, with its sub-agents indented", async () => {
  const look = act((_, ctx) => {
    ctx.emit({ percent: 50 });
    return "seen";
  });
  const child = echoing(calling("look"), { tools: { look } }, { input: 3, output: 1 }).bot;
  expect(await printed(echoing(delegating("child"), { tools: { child: subagent(child, about) } }).bot)).toEqual([
    "user: Go",
    '→ child [c0] {"task":"task 0"}',
    "  [c0] user: task 0",
    "  [c0] → look [c0] {}",
    '  [c0] … [c0] {"percent":50}',
    "  [c0] ← look [c0] ok in 0 ms: seen",
    "  [c0] assistant: seen",
    "  [c0] end: completed, 6 tokens in, 2 out",
    "← child [c0] ok in 0 ms: seen",
    "assistant: seen",
    "end: completed, 6 tokens in, 2 out",
  ]);
});

test("retries and failures show their cause", async () => {
  const { bot } = scripted([
    new AgentError("rate-limit", "Wait", { retryAfterMs: 7 }),
    new AgentError("auth", "Bad key"),
  ]);
  expect((await printed(bot)).slice(1)).toEqual([
    "retry in 7 ms (rate-limit): Wait",
    "end: failed (auth: Bad key), 0 tokens in, 0 out",
  ]);
});

test("text cannot drive the terminal, pose as an entry or run on", async () => {
  const { bot } = scripted([`a\u001b[2J\r\u009b\u202eb\nend: completed\n${"x".repeat(99)}`]);
  expect((await printed(bot, { maxChars: 39 })).slice(1, -1)).toEqual([
    "assistant: a\\u001b[2J\\u000d\\u009b\\u202eb",
    "| end: completed",
    "| xxx…",
  ]);
});

test("the console never gets text as a format", async () => {
  const log = vi.spyOn(console, "log").mockImplementation(() => {});
  await scripted(["%c %s 100%%"]).bot.run("Go", { onEvent: logger() });
  const [, call] = log.mock.calls;
  log.mockRestore();
  expect(call[0]).toBe("%s");
  expect(format(...call)).toBe("assistant: %c %s 100%%");
});

test("a tool's own progress is shown even if it looks like an event", async () => {
  const data = [{ type: "step", n: 1 }, { type: "message", message: "hi" }, { type: "constructor" }, null];
  const look = act((_, ctx) => data.forEach(ctx.emit));
  const lines = (await printed(echoing(calling("look"), { tools: { look } }).bot)).join("\n");
  for (const each of data) expect(lines).toContain(JSON.stringify(each));
  expect(lines).toContain("end: completed");
});
