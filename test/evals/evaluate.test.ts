import { AgentError, textOf, tool } from "isolane";
import { calledTools, evaluate, outputEquals } from "isolane/evals";
import { expect, test } from "vitest";
import * as z from "zod";
import { echo, numbered, replying, reportWith, shop } from "./kit.ts";

const ok = () => true;

test("a report has each scorer's mean, each case's runs in order, and the usage, all as JSON", async () => {
  const cases = [
    { input: "a", expected: "a" },
    { name: "second", input: "b", expected: "c" },
  ];
  const report = await evaluate(echo(), cases, {
    scorers: { exact: outputEquals(), half: async () => ({ score: 0.5, reason: "So-so" }) },
    repeats: 2,
  });
  expect(report.scores).toMatchObject({ exact: { mean: 0.5 }, half: { mean: 0.5 } });
  expect(report.cases.map(({ name, scores, runs }) => [name, scores, runs.length])).toEqual([
    ["a", { exact: 1, half: 0.5 }, 2],
    ["second", { exact: 0, half: 0.5 }, 2],
  ]);
  expect(report.cases[1].runs[0]).toEqual({
    status: "completed",
    output: "b",
    scores: { exact: 0, half: 0.5 },
    reasons: { exact: "Expected c", half: "So-so" },
    transcript: [
      { role: "user", text: "b" },
      { role: "assistant", text: "b" },
    ],
    usage: { input: 1000, output: 500, cost: 0.002 },
  });
  expect(report.usage).toEqual({ input: 4000, output: 2000, cost: 0.008 });
  expect(JSON.parse(JSON.stringify(report))).toStrictEqual(report);
});

test("a scorer gets the parsed output, the result and the case's own fields", async () => {
  const seen = [];
  const bot = replying(() => '{"topic":"bug"}', { output: z.object({ topic: z.string() }) });
  await evaluate(bot, [{ input: "It broke", expected: 1, tag: "x" }], { scorers: { look: (all) => seen.push(all) } });
  expect(seen).toMatchObject([
    { input: "It broke", output: { topic: "bug" }, expected: 1, result: { status: "completed" }, case: { tag: "x" } },
  ]);
});

test("a run that does not complete scores 0 on every scorer, and is listed", async () => {
  const turns = [
    "fine",
    new AgentError("provider", "Overloaded"),
    { text: "cut", finish: "length" },
    { text: "no", finish: "refusal" },
  ];
  const report = await evaluate(
    replying((text) => turns[text]),
    numbered(4),
    { scorers: { ok, other: ok } },
  );
  expect([report.scores.ok.mean, report.scores.other.mean]).toEqual([0.25, 0.25]);
  expect(report.failures).toEqual([
    { case: "1", run: 0, message: "Overloaded" },
    { case: "2", run: 0, message: "The run reached its length limit." },
    { case: "3", run: 0, message: "The model refused to answer." },
  ]);
  expect(report.cases.map(({ runs }) => runs[0].status)).toEqual(["completed", "failed", "limit", "refused"]);
  expect(report.usage.cost).toBeCloseTo(0.006);
});

test.each([
  [() => Promise.reject(new Error("Oops")), "The scorer failed: Oops"],
  [() => undefined, "(got undefined)"],
  [() => Number.NaN, "(got NaN)"],
  [() => -1, "0 or more"],
  [() => "0.5", "(got string)"],
  [() => ({ pass: true }), "or { score }"],
  [() => ({ score: null, error: "No key" }), "No key"],
])("a scorer that gives no score counts as 0, is listed, and spares the others: %s", async (bad, message) => {
  const flaky = ({ input }) => input === "0" || bad();
  const report = await evaluate(echo(), numbered(2), { scorers: { flaky, ok } });
  expect([report.scores.flaky.mean, report.scores.ok.mean]).toEqual([0.5, 1]);
  expect(report.failures).toEqual([{ case: "1", run: 0, scorer: "flaky", message: expect.stringContaining(message) }]);
});

test("null leaves a case out of one scorer's mean, and with no score at all nothing is claimed", async () => {
  const report = await reportWith([1, null, 0, 1, 1]);
  expect([report.scores.score.mean, report.cases[1].scores, report.failures]).toEqual([0.75, { score: null }, []]);
  expect((await reportWith([null])).scores.score).toEqual({ mean: 0, low: 0, high: 1 });
});

test("a case goes through its turns and answers, and is scored on all of them", async () => {
  const { bot, refunded } = shop();
  const history = [
    { role: "user", content: "Hello" },
    { role: "assistant", content: [{ type: "tool-call", id: "old", name: "greet", input: {} }] },
    { role: "tool", callId: "old", content: "Hi" },
  ];
  const seen = [];
  const report = await evaluate(
    bot,
    [
      { history, input: "Refund!", followUps: ["A-1", "And A-2"], answers: { refund: true } },
      { input: "B-1", answers: { refund: { approved: false, reason: "Too old" } } },
      { input: "C-1", answers: { refund: { approved: true, input: { order: "C-2" } } } },
    ],
    { scorers: { look: (all) => Boolean(seen.push(all)) }, concurrency: 1 },
  );
  expect(refunded).toEqual([{ order: "A-1" }, { order: "A-2" }, { order: "C-2" }]);
  expect(seen.map(({ output }) => output)).toEqual(["Done. Refunded A-2.", "I may not.", "Done. Refunded C-2."]);
  expect(seen.map(({ calls }) => calls.map(({ input, status }) => `${input.order} ${status}`))).toEqual([
    ["A-1 ok", "A-2 ok"],
    ["B-1 denied"],
    ["C-1 ok"],
  ]);
  const { result } = seen[0];
  expect(result.newMessages).toEqual(result.messages.slice(3));
  expect([result.steps, result.usage.input, report.usage.input]).toEqual([5, 5000, 9000]);
});

test("a call that the case does not answer never runs, and the failure says what to add", async () => {
  const { bot, refunded } = shop();
  const { failures } = await evaluate(bot, [{ input: "A-1", answers: { other: true } }], { scorers: { ok } });
  expect(failures[0].message).toContain("answers: { refund: true }");
  expect(refunded).toEqual([]);
});

test("a case can supply a tool's result, and a model that asks for ever is cut off", async () => {
  const tools = { ask: tool({ description: "Asks", input: z.object({}) }) };
  const bot = replying((text) => (text === "blue" ? "Blue it is" : { calls: [{ name: "ask" }] }), { tools });
  const cases = ["blue", "red"].map((result) => ({ input: "Colour?", answers: { ask: { result } } }));
  const report = await evaluate(bot, cases, { scorers: { asked: calledTools(["ask"]) } });
  expect(report.cases.map(({ name, scores }) => [name, scores.asked])).toEqual([
    ["Colour?", 1],
    ["Colour? (2)", 0],
  ]);
  expect(report.failures[0].message).toContain("after 50 answers");
});

test("a later turn's failure keeps the earlier turns and what they cost", async () => {
  const bot = replying((text) => (text === "two" ? new Error("Down") : "Yes"));
  const report = await evaluate(bot, [{ input: "one", followUps: ["two", "three"] }], { scorers: { ok } });
  expect(report.cases[0].runs[0].transcript.map(({ text }) => text)).toEqual(["one", "Yes", "two"]);
  expect(report.usage.cost).toBe(0.002);
});

test("options() gives each case its app and middleware, and its throw fails that case alone", async () => {
  const bot = replying((_text, { context, instructions }) => `${context.app} ${instructions}`);
  const middleware = [{ prepareTurn: (turn) => ({ ...turn, instructions: "hooked" }) }];
  const report = await evaluate(bot, numbered(2), {
    options: ({ input }) => (input === "0" ? { app: "ada", middleware } : Promise.reject(new Error("No user"))),
  });
  expect(report.cases[0].runs[0].output).toBe("ada hooked");
  expect(report.failures).toEqual([{ case: "1", run: 0, message: "options() failed: No user" }]);
});

test("concurrency bounds runs and scorers together, and progress counts each run", async () => {
  let busy = 0;
  let most = 0;
  async function work() {
    most = Math.max(most, ++busy);
    await new Promise((resolve) => setTimeout(resolve, 2));
    busy--;
    return true;
  }
  const progress = [];
  const bot = replying(async (text) => ((await work()) && text === "0" ? new Error("Down") : "ok"));
  await evaluate(bot, numbered(5), {
    scorers: { work },
    repeats: 2,
    concurrency: 3,
    onProgress: (p) => progress.push(p),
  });
  expect(most).toBe(3);
  expect(progress.map(({ done }) => done)).toEqual([1, 2, 3, 4, 5, 6, 7, 8, 9, 10]);
  expect(progress.at(-1)).toMatchObject({ total: 10, failed: 2, usage: { input: 8000 } });
});

test("a stop keeps what was scored and lists the rest, though a scorer hangs", async () => {
  const controller = new AbortController();
  function hangs({ input }) {
    if (input === "0") return true;
    controller.abort();
    return new Promise<never>(() => {});
  }
  const bot = echo();
  const report = await evaluate(bot, numbered(4), { scorers: [hangs], concurrency: 1, signal: controller.signal });
  expect(report.scores.hangs.mean).toBe(0.25);
  expect(report.failures.map((failure) => failure.case)).toEqual(["1", "2", "3"]);
  expect(bot.model.requests.map(({ messages }) => textOf(messages[0]))).toEqual(["0", "1"]);
});

test("a file's bytes stay out of the report, and tell cases apart", async () => {
  const url = `data:image/png;base64,${"QUJD".repeat(1000)}`;
  const blob = (text) => new Blob([text], { type: "image/png" });
  const inputs = [
    ["See", { type: "file", url }],
    ["See", blob("a")],
    ["See", blob("a")],
    ["See", blob("b")],
  ];
  const report = await evaluate(
    echo(),
    inputs.map((input) => ({ input })),
  );
  expect(JSON.stringify(report)).not.toContain("QUJD");
  const hashes = report.cases.map(({ hash }) => hash);
  expect(hashes.map((hash) => hashes.indexOf(hash))).toEqual([0, 1, 1, 3]);
});

test.each([
  [[], {}, "at least one case"],
  ["[]", {}, "must be an array of cases"],
  [["Hi"], {}, "cases[0] must be an object"],
  [[{ input: "a" }, { prompt: "b" }], {}, "cases[1].input must be"],
  [[{ input: "a", followUps: "b" }], {}, "cases[0].followUps must be an array"],
  [[{ input: "a", answers: { refund: "yes" } }], {}, "cases[0].answers.refund must be true, false"],
  [numbered(2).map((each) => ({ ...each, name: "x" })), {}, 'Two cases are named "x"'],
  [numbered(1), { repeats: 0 }, '"repeats"'],
  [numbered(1), { scorer: ok }, 'Unknown key "scorer"'],
  [numbered(1), { scorers: { x: 1 } }, 'The scorer "x" must be a function'],
  [numbered(1), { scorers: [() => 1] }, "needs a name"],
  [numbered(1), { scorers: [ok, ok] }, "needs a name"],
])("bad arguments are refused before anything is paid for: %j %j", async (cases, options, message) => {
  const bot = echo();
  await expect(evaluate(bot, cases, options)).rejects.toMatchObject({
    code: "config",
    message: expect.stringContaining(message),
  });
  expect(bot.model.requests).toEqual([]);
});
