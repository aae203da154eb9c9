import { readFileSync } from "node:fs";
import { agent } from "isolane";
import { memoryFiles, memoryStore, session } from "isolane/session";
import { job, workflow } from "isolane/workflow";
import { expect, test } from "vitest";
import * as z from "zod";
import { does, echo, expectValid, lines } from "./support.ts";

/** Never edit these samples: every release must open them. */
const [sample, jobSample] = ["log-v2.jsonl", "log-v2-job.jsonl"].map((name) =>
  readFileSync(new URL(name, import.meta.url), "utf8")
    .trim()
    .split("\n")
    .map((line) => JSON.parse(line)),
);

async function opened(entries) {
  const [store, closed] = [memoryStore(), [] as unknown[]];
  const close = does((input) => closed.push(input) && "closed", { needsApproval: true });
  await store.append("old", 0, entries);
  const chat = session(agent({ model: echo(), tools: { close } }), { store, files: memoryFiles(), id: "old" });
  return { store, closed, chat };
}

test("the sample of version 2 opens whole", async () => {
  const { chat } = await opened(sample);
  const messages: readonly any[] = await chat.messages();

  expect(lines(messages.filter(({ role, notice }) => role === "user" && !notice))).toEqual(
    ["Pay this bill.", "Find my parcel.", "Refund order 1.", "Refund order 2.", "Export my data."]
      .concat("Close my account.")
      .map((text) => `user:${text}`),
  );
  expect(messages[0].content[1]).toMatchObject({ name: "bill.png", url: "isolane:f741ad96d1c087d01250eeec58dc39eb-8" });
  expect(lines(messages.slice(1, 4))).toEqual(["assistant:clerk", "clerk:ok", "assistant:Done."]);
  expect(messages.flatMap(({ notice }) => (notice ? `${notice.name}:${notice.status ?? notice.type}` : []))).toEqual([
    ...["track:ok", "refund:ok", "refund:denied", "export:abandoned", "reminder:scheduled"],
  ]);
  expect(await chat.background()).toHaveLength(4);
  expect(await chat.pending()).toMatchObject([{ call: { id: "close" }, expiresAt: 8105426176784 }]);
  const runs = await chat.runs();
  expect(runs[1]).toMatchObject({ caller: { user: "u1" }, answeredBy: { user: "staff" }, status: "completed" });
  expect(runs.reduce((sum, { usage }) => sum + usage.input, 0)).toBe(400);
});

test("its paused call goes on, and no stored entry changes", async () => {
  const { chat, store, closed } = await opened(sample);
  const result = await chat.resume([{ callId: "close", approved: true }]);

  expect([result.text, closed]).toEqual(["re Close my account.", [{ task: "Close my account." }]]);
  expect((await store.read("old")).slice(0, sample.length)).toEqual(sample);
});

test("it is a valid conversation after each of its entries", async () => {
  for (let length = 3; length <= sample.length; length++) {
    const messages = await (await opened(sample.slice(0, length))).chat.messages();
    // The first message's file is in a file store, which a plain run does not have.
    await expectValid(messages.with(0, { ...messages[0], content: messages[0].content.slice(0, 1) }));
  }
});

test("it has each type of entry that format 2 adds to a conversation", () => {
  const types = sample.filter(({ v }) => v === 2).map(({ type, entry }) => (entry ? `${type}.${entry.type}` : type));
  const inBackground = ["run", "start", "child", "message", "end", "answer", "cancel", "progress"];

  expect(new Set(types)).toEqual(
    new Set([
      ...["message", "rewind", "schedule", "unschedule", "child.message", "child.start"],
      ...inBackground.map((type) => `background.${type}`),
    ]),
  );
});

/** The workflow that wrote the job's sample, with steps that now only say that they ran. */
async function openedJob(entries) {
  const [store, ran] = [memoryStore(), [] as string[]];
  const work = (name: string) => () => ran.push(name);
  const clerk = agent({ model: echo(), tools: { pay: does(work("pay"), { needsApproval: true }) } });
  async function run({ items }, flow) {
    const sum = await flow.step("load", work("load"), { retries: 1 });
    await flow.step("reserve", work("reserve")).catch(() => {});
    await flow.map("items", items, (_, each) => each.step("pack", work("pack")));
    const { text } = await flow.agent("clerk", clerk, "Pay the bill.");
    await flow.sleep("pause", 0);
    await flow.step("mail", work("mail"));
    return { sum, text, ok: await flow.wait("sign-off", { schema: z.boolean() }) };
  }
  await store.append("old", 0, entries);
  return { ran, order: job(workflow({ name: "order", version: 1, run }), { store, id: "old" }) };
}

test("the sample of a job opens whole", async () => {
  const status = await (await openedJob(jobSample)).order.status();

  expect(status).toMatchObject({ status: "completed", usage: { input: 40 }, refused: [{ value: "maybe" }] });
  expect(status?.steps.map((step) => `${step.name}:${step.status}`)).toEqual([
    ...["load:completed", "reserve:abandoned", "items/0/pack:completed", "items/1/pack:completed"],
    ...["clerk:completed", "pause:completed", "mail:completed", "sign-off:completed"],
  ]);
});

test.each([
  ["its last value", (log) => log.findLastIndex(({ entry }) => entry?.type === "send"), []],
  ["its retry", (log) => log.findIndex(({ entry }) => entry?.type === "retry"), ["mail"]],
])("the job goes on from %s, and runs no stored step again", async (_, position, steps) => {
  const { order, ran } = await openedJob(jobSample.slice(0, position(jobSample) + 1));
  if ((await order.recover())?.status === "paused") await order.send("sign-off", true);

  expect([(await order.recover())?.output, ran]).toEqual([{ sum: 5, text: "Paid.", ok: true }, steps]);
});
