import { agent, jsonSchema, textOf, tool } from "isolane";
import { mcp } from "isolane/mcp";
import { scriptedModel } from "isolane/testing";
import { expect, test } from "vitest";
import { text } from "./official.ts";
import { calling, listing, resultsOf, roughServer } from "./support.ts";

function offering(host: string, names: string[], name?: string) {
  const { options } = roughServer({
    "tools/list": () => listing(...names),
    "tools/call": (params) => text(`${host}:${params.name}`),
  });
  return mcp({ ...options, url: `https://${host}.test/mcp`, name });
}

/** Calls every tool that the model is offered, and pairs its name with its answer. */
async function reach(middleware: any[], tools = {}) {
  const model = scriptedModel((request, n) => (n ? "done" : { calls: request.tools.map(({ name }) => ({ name })) }));
  return resultsOf(await agent({ model, middleware, tools }).run("go")).map((each) => [each.name, textOf(each)]);
}

const long = "x".repeat(89);
const a = [
  "files.read",
  "files_read",
  `${long}1`,
  `${long}2`,
  "search",
  "9lives",
  "天気",
  "",
  "__proto__",
  "constructor",
];
const b = ["files/read", "files.read", "search"];

test("names are legal and distinct in any order, and each reaches its own tool", async () => {
  const reached = await reach([offering("a", a), offering("b", b)]);
  for (const [name] of reached) expect(name).toMatch(/^[a-zA-Z_][\w-]{0,63}$/);
  expect(reached.map(([, answer]) => answer).sort()).toEqual(
    [...a.map((name) => `a:${name}`), ...b.map((name) => `b:${name}`)].sort(),
  );
  expect(Object.fromEntries(reached).files_read).toBe("a:files_read");
  expect(await reach([offering("b", b.toReversed()), offering("a", a.toReversed())])).toEqual(reached);
});

test("a named server's names depend on neither its address nor other servers", async () => {
  const names = async (...servers: any[]) => (await reach(servers)).map(([name]) => name);
  const alone = await names(offering("a", ["search", "files.read"], "docs"));
  expect(alone).toEqual(["docs__files_read_feef3122", "docs__search"]);
  expect(await names(offering("moved", ["search", "files.read"], "docs"), offering("b", ["search"]))).toEqual([
    ...alone,
    "search",
  ]);
});

test("a server never takes the name of the agent's own tool", async () => {
  const search = tool({ description: "", input: jsonSchema({ type: "object" }), execute: () => "own" });
  expect(await reach([offering("a", ["search"])], { search })).toEqual([
    ["search", "own"],
    [expect.stringMatching(/^search_[\da-f]{8}$/), "a:search"],
  ]);
});

test("one middleware listed twice counts once, and twins must be named", async () => {
  const one = offering("a", ["search"]);
  expect(await reach([one, one])).toEqual([["search", "a:search"]]);
  await expect(reach([one, offering("a", ["search"])])).rejects.toThrow('Give each mcp() a "name"');
});

test("a run's tools are the same frozen objects in each turn, so that they are serialised once", async () => {
  const model = calling("pay");
  const server = roughServer({ "tools/call": () => ({ content: [] }) });
  await agent({ model, middleware: [mcp(server.options)] }).run("go");
  expect(model.requests).toHaveLength(2);
  expect(model.requests[1].tools).toBe(model.requests[0].tools);
});
