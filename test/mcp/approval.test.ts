import { runTools } from "isolane";
import { mcp, mcpTools } from "isolane/mcp";
import { describe, expect, test } from "vitest";
import { text } from "./official.ts";
import { callThrough, failureOf, listing, roughServer } from "./support.ts";

const billing = (...names: string[]) =>
  roughServer({ "tools/list": () => listing(...names), "tools/call": () => text("done") });
const statuses = (results: readonly { status: string }[]) => results.map(({ status }) => status);

describe("a list of the server's names in needsApproval", () => {
  test("holds those tools and no others, behind a prefix", async () => {
    const { options, count } = billing("look", "refund");
    const bill = mcp({ ...options, name: "bill", needsApproval: ["refund"] });
    expect(statuses(await callThrough(bill, "bill__refund", "bill__look"))).toEqual(["pending", "ok"]);
    expect(count("tools/call")).toBe(1);
  });

  test("still holds a tool that a second server has caused to be renamed", async () => {
    const [first, second] = [billing("refund"), billing("refund")];
    const { tools, close } = await mcpTools([
      mcp({ ...first.options, needsApproval: ["refund"] }),
      mcp({ ...second.options, url: "https://second.test/mcp" }),
    ]);
    await runTools(
      Object.keys(tools).map((name) => ({ id: name, name, input: {} })),
      tools,
    );
    await close();
    expect([first.count("tools/call"), second.count("tools/call")]).toEqual([0, 1]);
  });

  test.each(["bill__refund", "refnud"])("fails the run on %s, which the server does not list", async (name) => {
    const error = await failureOf(mcp({ ...billing("look", "refund").options, name: "bill", needsApproval: [name] }));
    expect(error).toMatchObject({ code: "mcp", retryable: false, result: { steps: 0 } });
    expect(error.message).toMatch(new RegExp(`no tool "${name}".*"needsApproval".*function.*look, refund`));
  });

  test("may name a tool that the filter leaves out", async () => {
    const bill = mcp({ ...billing("look", "refund").options, tools: ["look"], needsApproval: ["refund"] });
    expect(statuses(await callThrough(bill, "look"))).toEqual(["ok"]);
  });

  test("holds nothing if it is empty, and is copied", async () => {
    const needsApproval: string[] = [];
    const bill = mcp({ ...billing("refund").options, needsApproval });
    needsApproval.push("refund");
    expect(statuses(await callThrough(bill, "refund"))).toEqual(["ok"]);
  });

  test("must hold only strings", () => {
    expect(() => mcp({ ...billing().options, needsApproval: [/refund/ as any] })).toThrow("an array of names");
  });
});
