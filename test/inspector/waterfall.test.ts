import { agent } from "isolane";
import { memoryStore, session } from "isolane/session";
import { job, workflow, workflowTool } from "isolane/workflow";
import { describe, expect, test } from "vitest";
import * as z from "zod";
import { approving, delegate, does, echo, failure, gate, never, payer, using } from "../session/support.ts";
import { holding, longLog, sample, shopStore, visit } from "./kit.ts";

const shop = await shopStore();

describe("a conversation", () => {
  test("is drawn as runs of model calls, tools and sub-agents, with times, tokens and cost", async () => {
    const page = await visit(shop, "?id=chat/ann&turn=1");

    expect(page.outline()).toEqual([
      "run for new input paused",
      "  input user",
      "  model large-model",
      "  tool find_order",
      "  model large-model",
      "  agent check_policy",
      "    input user",
      "    model small-model",
      "    tool search_docs",
      "    model small-model",
      "  model large-model",
      "  tool refund paused",
      "run after an answer completed",
      "  tool refund",
      "  model large-model",
    ]);
    expect(page.figures("find_order")).toEqual(["140 ms", "", ""]);
    expect(page.figures("small-model")).toEqual(["540 ms", "850 in · 60 out", "$0.0023"]);
    expect(page.figures("check_policy")).toEqual(["1.3 s", "1,400 in · 120 out", "$0.0040"]);
    expect(page.figures("for new input")).toEqual(["4.2 s", "3,950 in · 300 out", "$0.0109"]);
    expect(page.texts(".note")).toEqual(["refund was approved by staff-17 after 14.0 min."]);
  });

  test("keeps its work to scale beside a long wait", async () => {
    const { all, texts } = await visit(shop, "?id=chat/ann&turn=1");
    const [first, second] = all("rect.run").map((bar) => Number.parseFloat(bar.getAttribute("width")));

    expect(texts(".scale span")[1]).toBe("5.8 s, and 14.0 min idle (not to scale)");
    expect(first! / second!).toBeCloseTo(4150 / 1680, 1);
    expect(first! + second!).toBeGreaterThan(80);
  });

  test("shows what a rewind and a summary hid, and what failed", async () => {
    const page = await visit(shop, "?id=chat/cleo");

    expect(page.outline().filter((row) => !row.endsWith("completed"))).toEqual([
      ...["input user", "model large-model", "tool track error", "model large-model"].map(
        (row) => `  ${row} summarised`,
      ),
      ...["  input user rewound", "  model large-model rewound", "event rewind"],
      ...["  input user", "  model large-model", "summary compaction"],
      ...["run for new input failed", "  input user"],
    ]);
    expect(page.texts("pre")).toEqual(
      expect.arrayContaining(["Sorry, wrong window", "Cleo asked after a parcel, and the courier did not answer."]),
    );
    expect(page.texts(".note.bad")).toEqual([expect.stringContaining("503"), "provider: The provider is overloaded."]);
    expect((await visit(shop, "?id=chat/cleo&show=failed")).texts("h2 a")).toEqual(["Turn 1", "Turn 4"]);
  });

  test("says how each question ended", async () => {
    const { assistant, store } = payer();
    const chat = session(assistant, { store, id: "s" });
    await chat.run("pay");
    await chat.resume([{ callId: "pay", approved: false, reason: "Too much" }]);
    await chat.run("pay");
    await chat.resume([{ callId: "pay1", approved: true, input: { sum: 1 } }]);
    await chat.run("pay");
    await chat.run("never mind");
    await chat.run("pay");

    expect((await visit(store, "?id=s")).texts(".note").map((note) => note.replace(/ after [\d.]+ m?s/, ""))).toEqual([
      "pay was denied: Too much",
      "pay was approved, with another input.",
      "pay was closed with no answer.",
      "pay waits for approval.",
    ]);
    expect((await visit(store, "?id=s&show=waiting")).texts("h2 a")).toEqual(["Turn 5"]);
  });

  test("shows a call as running, and as cut off once its run has ended without it", async () => {
    const [store, entered] = [memoryStore(), gate()];
    const stuck = does(() => {
      entered.open();
      return never();
    });
    const child = delegate(using({ stuck }, { abortGraceMs: 60_000 }));
    const chat = session(using({ child }, { abortGraceMs: 1 }), { store, id: "s" });
    const running = chat.run("go");
    await entered.opened;
    expect((await visit(store, "?id=s")).outline().at(-1)).toBe("    tool stuck running");

    await Promise.all([chat.stop(), running]);
    expect((await visit(store, "?id=s")).outline().join()).toMatch(/tool stuck (cut-off|abandoned)/);
  });

  test("that is a fork has its copied turns, and is charged only for its own", async () => {
    const store = memoryStore();
    const chat = session(using({ look: does(() => "seen") }), { store, id: "s" });
    await chat.run("one");
    await chat.run("two");
    await (await chat.fork("copy")).run("three");

    expect((await visit(store, "?id=copy")).texts("h2")).toEqual(["Turn 1 one", "Turn 2 two", "Turn 3 three"]);
    expect((await visit(store, "?id=copy&view=totals")).table()).toEqual([
      [expect.any(String), "1", "0", "10", "1", "–"],
    ]);
  });
});

describe("the samples", () => {
  test("format 1 opens, with its crash, its answers and its summary", async () => {
    const page = await visit(holding(sample("log-v1")), "?id=s");

    expect(page.outline().filter((row) => !row.startsWith(" "))).toEqual([
      ...["run for new input paused", "run after an answer cut-off", "run after a crash aborted", "summary compaction"],
      ...["run for new input failed", "event rewind", "run for new input running"],
    ]);
    expect(page.texts(".note.good")).toEqual([
      'pay was approved by {"user":"u2"}, for every later call too.',
      'ask was given a result by {"user":"u2"}.',
    ]);
    expect(page.texts(".callout")).toEqual(["Still to come: steered input: Then stop."]);
    expect(page.markup).not.toMatch(/NaN|1970/);
  });

  test("format 1 has its paused children, which lie inside a result", async () => {
    const { outline } = await visit(holding(sample("log-v1-children")), "?id=s");
    expect(outline().filter((row) => /agent|tool/.test(row))).toEqual([
      ...["  agent child paused", "    tool charge", "    tool pay paused"],
      ...["    agent deep paused", "      tool charge", "      tool pay paused"],
    ]);
  });

  test("format 2 has its background calls, with their sub-agents, answers and deadlines", async () => {
    const turn = (number: number) => visit(holding(sample("log-v2")), `?id=s&turn=${number}`);

    expect((await turn(1)).texts(".note")).toEqual([expect.stringMatching(/^pay was approved by {"user":"staff"}/)]);
    expect((await turn(2)).outline().slice(3, 6)).toEqual([
      "  background track",
      "    input user",
      "    model scripted",
    ]);
    expect((await turn(2)).texts(".turn header span")).toContain("60 in · 15 out");
    expect((await turn(4)).texts(".note")).toEqual(['refund was approved by {"user":"staff"} after 7 ms.']);
    expect((await turn(6)).texts(".note")).toEqual(["refund was denied: nobody answered in time."]);
    expect((await turn(8)).outline()).toContain("  background export abandoned");
    expect((await turn(12)).texts(".callout")).toEqual([
      expect.stringMatching(/^Waits for approval of close, until 2226/),
    ]);
  });
});

describe("a job", () => {
  test("in the sample shows its crash, its retry and a refused value, and counts its usage once", async () => {
    const page = await visit(holding(sample("log-v2-job")), "?id=s");

    expect(page.outline().filter((row) => /^event|abandoned/.test(row))).toEqual([
      ...["event begun", "step reserve abandoned", "event recovered", "event ended failed", "event retried"],
      ...["event sign-off refused", "event ended completed"],
    ]);
    expect(page.texts(".stats dd").slice(2, 4)).toEqual(["40 in · 10 out", "$0.0020"]);
  });

  test("is drawn as its steps, with an agent's calls under its step", async () => {
    const page = await visit(shop, "?id=job/return-1042");

    expect(page.outline().filter((row) => !/model|input/.test(row))).toEqual([
      ...["event begun", "step load completed", "agent decide completed"],
      ...["  tool find_order", "  agent check_policy", "    tool search_docs", "  tool refund paused", "  tool refund"],
      ...["wait parcel-back completed", "step restock completed", "event ended completed"],
    ]);
    expect(page.texts(".note")).toEqual([
      "It was started 2 times.",
      "refund was approved after 5.0 min.",
      "A value was sent.",
    ]);
    expect(page.figures("parcel-back")[0]).toBe("2.0 days");
    expect(page.texts(".stats dd").slice(0, 4)).toEqual(["3", "0", "5,400 in · 360 out", "$0.0144"]);
  });

  test("shows its failure, its retry and what it then waits for", async () => {
    let isDown = true;
    const send = () => (isDown ? Promise.reject(new Error("The mail server is down")) : "sent");
    const store = memoryStore();
    const run = (_, flow) => flow.step("mail", send).then(() => flow.wait("reply"));
    const mailing = job(workflow({ run }), { store, id: "s" });
    await failure(mailing.run(null));
    expect((await visit(store)).table()[0]!.slice(1, 3)).toEqual(["failed", expect.stringContaining("server is down")]);

    isDown = false;
    await mailing.retry();
    const page = await visit(store, "?id=s");
    expect(page.outline().slice(1)).toEqual([
      "step mail completed",
      "event ended failed",
      "event retried",
      "wait reply waiting",
    ]);
    expect(page.texts(".callout")).toEqual(["Waits for a value for reply"]);
  });

  test("that was called as a tool is drawn under the call", async () => {
    const { assistant, store } = payer();
    const run = (_, flow) => flow.step("load", () => 1).then(() => flow.agent("clerk", assistant, "pay"));
    const billing = workflowTool(workflow({ input: z.looseObject({}), run }), { description: "Bills" });
    const chat = session(using({ billing }), { store, id: "s" });
    await chat.resume(approving((await chat.run("go")).pending));
    const page = await visit(store, "?id=s");

    expect(page.outline().filter((row) => !/model|input user/.test(row))).toEqual([
      ...["run for new input paused", "  agent billing paused", "    event begun", "    step load completed"],
      ...["    agent clerk completed", "      tool pay paused", "      tool pay"],
      ...["run after an answer completed", "  agent billing", "    event ended completed"],
    ]);
    expect(page.texts(".note")).toEqual([expect.stringMatching(/^pay was approved/)]);
  });

  test("of many steps is drawn a page at a time", async () => {
    const store = memoryStore();
    const run = (_, flow) => flow.map("all", Array(250).fill(0), (_item, each) => each.step("one", () => 1));
    await job(workflow({ run }), { store, id: "s" }).run(null);
    const first = await visit(store, "?id=s");
    const second = await visit(store, first.href("52 more rows"));

    expect([first.outline().length, second.outline().length]).toEqual([200, 52]);
    expect(new Set([...first.outline(), ...second.outline()]).size).toBe(252);
  });
});

describe("a conversation of 10,000 turns", () => {
  const store = holding(longLog(10_000));
  const turns = (from: number) => Array.from({ length: 10 }, (_, n) => `Turn ${(from + n).toLocaleString("en-US")}`);

  test("opens at its last ten, and pages both ways", async () => {
    const latest = await visit(store, "?id=s");
    const older = await visit(store, latest.href("Older turns"));

    expect(latest.markup.length).toBeLessThan(60_000);
    expect([latest.texts("h2 a"), older.texts("h2 a")]).toEqual([turns(9991), turns(9981)]);
    expect([latest.href("Newer turns"), older.href("Newer turns")]).toEqual([undefined, "?id=s"]);
    expect(latest.texts(".stats dd").slice(0, 3)).toEqual(["10,000", "1", "100,000 in · 20,000 out"]);
  });

  test("finds its one failure", async () => {
    expect((await visit(store, "?id=s&show=failed")).texts("h2")).toEqual(["Turn 7 Question 7"]);
  });
});

test("a long text is cut in the waterfall, and whole in its entry", async () => {
  const [store, long] = [memoryStore(), `${"word ".repeat(40_000)}end`];
  await session(agent({ model: echo() }), { store, id: "s", compaction: false }).run(long);
  const page = await visit(store, "?id=s");

  expect(page.markup.length).toBeLessThan(30_000);
  expect((await visit(store, page.href("Entry 1 as stored"))).markup).toContain(long);
});
