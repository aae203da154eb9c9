import { agent } from "isolane";
import { evaluate } from "isolane/evals";
import { memoryStore, session } from "isolane/session";
import { expect, test } from "vitest";
import { echo, expectValid, lines, payer } from "../session/support.ts";
import { holding, sample, shopStore, visit } from "./kit.ts";
import { COMPLAINT, shopAgent } from "./shop.ts";

const shop = await shopStore();
const exported = async (store, id: string, turn: number) =>
  JSON.parse((await visit(store, `?id=${id}&case=${turn}`)).markup);

test("a turn is exported as a file, with its answers and its last reply", async () => {
  const { response, markup } = await visit(shop, (await visit(shop, "?id=chat/ann")).href("Export as a case"));

  expect(response.headers.get("content-disposition")).toBe('attachment; filename="chat-ann-turn-1.json"');
  expect(JSON.parse(markup)).toEqual({
    name: "chat/ann #1",
    input: COMPLAINT,
    answers: { refund: true },
    expected: "I have refunded $39 to your card.",
  });
});

test("evaluate takes exported cases as they are, and the same agent passes them", async () => {
  const cases = [await exported(shop, "chat/ann", 1), await exported(shop, "chat/cleo", 3)];
  const report = await evaluate(shopAgent(), cases, {
    scorers: { same: ({ output, expected }) => output === expected },
  });

  expect([report.cases.length, report.scores.same.mean]).toEqual([2, 1]);
});

test("the history is what the model was sent at the time, whatever was rewound or summarised since", async () => {
  const first = [
    "user:Where is my parcel?",
    "assistant:track",
    "track:error",
    "assistant:The courier does not answer.",
  ];

  expect(await exported(shop, "chat/cleo", 2)).toMatchObject({ input: "Sorry, wrong window" });
  for (const turn of [2, 3]) expect(lines((await exported(shop, "chat/cleo", turn)).history)).toEqual(first);
  expect(lines((await exported(shop, "chat/cleo", 4)).history)).toEqual([
    expect.stringContaining("Cleo asked after a parcel"),
    ...["user:Please keep trying.", "assistant:You said: Please keep trying."],
  ]);
});

test("input that closed a waiting call has a history with that call denied", async () => {
  const { assistant, store } = payer();
  const chat = session(assistant, { store, id: "s" });
  await chat.run("pay");
  await chat.run("never mind");

  expect(lines((await exported(store, "s", 2)).history)).toEqual(["user:pay", "assistant:pay", "pay:denied"]);
});

test("every turn of the samples gives a valid history, and no reference to a stored file", async () => {
  for (const [name, turns] of Object.entries({ "log-v1": 3, "log-v2": 12 })) {
    for (let turn = 2; turn <= turns; turn++)
      await expectValid((await exported(holding(sample(name)), "s", turn)).history);
  }
  expect((await exported(holding(sample("log-v2")), "s", 1)).input[1].text).toBe("[file left out: bill.png]");
  expect((await exported(holding(sample("log-v2")), "s", 6)).answers).toEqual({
    refund: { approved: false, reason: "Nobody answered in time." },
  });
  expect((await exported(holding(sample("log-v1")), "s", 1)).answers).toEqual({
    pay: true,
    ask: { result: "Account 7" },
  });
});

test("any id gives a plain file name", async () => {
  const [store, id] = [memoryStore(), '../"a"\r\n日本'];
  await session(agent({ model: echo() }), { store, id }).run("hi");
  const { response } = await visit(store, `?id=${encodeURIComponent(id)}&case=1`);

  expect(response.headers.get("content-disposition")).toBe('attachment; filename="-a--turn-1.json"');
});
