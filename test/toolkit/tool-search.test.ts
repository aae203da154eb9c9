import { agent } from "isolane";
import { mcp } from "isolane/mcp";
import { scriptedModel } from "isolane/testing";
import { planMode, toolSearch } from "isolane/toolkit";
import { expect, test } from "vitest";
import { act, statusesOf } from "../core/kit.ts";
import { officialServer } from "../mcp/official.ts";
import { approve, call, offered, use } from "./support.ts";

const described = {
  listIssues: "Shows tickets",
  send_email: "Mails a person",
  get_HTTPStatus: "",
  tenki: "天気を調べる",
};
const tools = Object.fromEntries(
  Object.entries(described).map(([name, description]) => [name, act(() => "ok", { description })]),
);

test.each([
  ["issue", ["listIssues"]],
  ["TICKET", ["listIssues"]],
  ["emial send", ["send_email"]],
  ["http", ["get_HTTPStatus"]],
  ["天気", ["tenki"]],
  ["zebra", []],
])("%s finds %j", async (query, found) =>
  expect((await use(toolSearch(), "find_tools", { query }, { tools })).data.tools).toEqual(found),
);

test.each(["before", "after"])("with mcp() %s it, a found tool stays offered and needs approval", async (where) => {
  const { fetch } = officialServer("stateless");
  const both = [
    mcp({ url: "http://127.0.0.1/mcp", fetch, needsApproval: ["whoami"] }),
    toolSearch({ always: ["add"] }),
  ];
  const model = scriptedModel([call("whoami"), call("find_tools", { query: "caller" }), "Ok.", call("whoami"), "Ok."]);
  const bot = agent({ model, middleware: where === "before" ? both : both.reverse() });
  const paused = await bot.run("Again.", { history: (await bot.run("Go.")).messages });
  expect(paused.status).toBe("paused");
  expect(statusesOf(await bot.resume(approve(paused), { history: paused.messages }))).toEqual(["error", "ok", "ok"]);
  expect(offered(model.requests[0])).toEqual(["add", "find_tools"]);
  expect(offered(model.requests[3])).toEqual(["add", "find_tools", "whoami"]);
});

test("a call that was waiting before there was a search still runs", async () => {
  const bot = agent({ model: scriptedModel([call("tenki"), "Ok."]), tools, needsApproval: () => true });
  const paused = await bot.run("Go.");
  const result = await bot.resume(approve(paused), { history: paused.messages, middleware: [toolSearch()] });
  expect(statusesOf(result)).toEqual(["ok"]);
});

test.each([
  [["listIssues"], ["listIssues", "propose_plan"]],
  [
    ["listIssues", "find_tools"],
    ["find_tools", "propose_plan"],
  ],
])("in plan mode with %j, a search opens no other tool, and the model is offered %j", async (readOnly, names) => {
  for (const middleware of [
    [planMode({ readOnly }), toolSearch()],
    [toolSearch(), planMode({ readOnly })],
  ]) {
    const model = scriptedModel([call("find_tools", { query: "email" }), "Ok."]);
    await agent({ model, tools, middleware }).run("Go.");
    expect(model.requests.map(offered)).toEqual([names, names]);
  }
});
