import { AgentError, agent, fallback, textOf } from "isolane";
import { scriptedModel } from "isolane/testing";
import { describe, expect, test, vi } from "vitest";
import {
  act,
  calling,
  collect,
  expectSendable,
  finish,
  onFakeClock,
  onWire,
  pass,
  protocols,
  rejection,
} from "./kit.ts";

onFakeClock();
const model = (id, script, price?) => scriptedModel(script, { id, price });
const down = (code = "provider", details = {}) => new AgentError(code, `${code} trouble`, details);

test("a rate limit after a tool ran moves only the failed request to the next model", async () => {
  const send = vi.fn(() => "sent");
  const [a, b] = [model("a", [calling("send"), down("rate-limit")]), model("b", ["Done"])];
  const result = await agent({ model: fallback(a, b), tools: { send: act(send) } }).run("Mail it");
  expect(result).toMatchObject({ status: "completed", text: "Done", steps: 2 });
  expect(send).toHaveBeenCalledOnce();
  expect(textOf(b.requests[0].messages.at(-1))).toBe("sent");
  expect(result.messages.flatMap((message) => message.model ?? [])).toEqual(["a", "b"]);
});

test("a run stays with the model that served it, and the next run starts at the first again", async () => {
  const [a, b] = [model("a", [down(), "back"]), model("b", [calling("t"), "from b"])];
  const bot = agent({ model: fallback(a, b), tools: { t: act(() => "") } });
  expect((await bot.run("one")).text).toBe("from b");
  expect(a.requests).toHaveLength(1);
  expect((await bot.run("two")).text).toBe("back");
});

test.each([{ error: down("network") }, { finish: "error" }])(
  "the text of a failed reply is withdrawn: %o",
  async (how) => {
    const run = agent({ model: fallback(model("a", [{ text: "Half", ...how }]), model("b", ["Whole"])) }).stream("Hi");
    const shown = (await collect(run)).flatMap(({ type, text }) => (type === "retry" ? type : (text ?? [])));
    expect(shown).toEqual(["Half", "retry", "Whole"]);
    expect((await run.result).messages.map(textOf)).toEqual(["Hi", "Whole"]);
  },
);

test("each model has an idle timeout of its own", async () => {
  const silent = () => model("silent", [{ text: "Hm", stall: true }]);
  const first = silent();
  const result = await finish(
    agent({ model: fallback(first, silent(), model("c", ["Here"])), idleTimeoutMs: 100 }).run("Hi"),
  );
  expect(result.text).toBe("Here");
  expect(first.requests[0].signal.aborted).toBe(true);
});

test("each request is priced by the model that got it, and counted once", async () => {
  const a = model("a", [{ usage: { input: 1e6, output: 0 }, error: down() }], { input: 1, output: 1 });
  const b = model("b", [{ text: "ok", usage: { input: 1e6, output: 1e6 } }], { input: 10, output: 20 });
  const result = await agent({ model: fallback(fallback(a), b), budget: { cost: 100 } }).run("Hi");
  expect(result.usage).toEqual({ input: 2e6, output: 1e6, cost: 31 });
  expect(result.messages[1].usage.cost).toBe(30);
});

test("a cost budget refuses a spare model with no price before any request", async () => {
  const a = model("a", ["ok"], { input: 1, output: 1 });
  const error = await rejection(
    agent({ model: fallback(a, fallback(model("spare", []))), budget: { cost: 1 } }).run("Hi"),
  );
  expect(error).toMatchObject({ code: "config", message: expect.stringContaining('"spare"') });
  expect(a.requests).toEqual([]);
});

test("when all fail, retries go through the whole list", async () => {
  const [a, b] = [model("a", () => down("rate-limit")), model("b", () => down("auth"))];
  expect((await rejection(finish(agent({ model: fallback(a, b), retries: 1 }).run("Hi")))).code).toBe("rate-limit");
  expect([a.requests.length, b.requests.length]).toEqual([2, 2]);
});

test("a stop, a refusal and a mistake in the program reach no other model", async () => {
  const spare = model("spare", ["no"]);
  const bot = (turn) => agent({ model: fallback(model("a", [turn]), spare) });
  const run = bot({ text: "So far", stall: true }).stream("Hi");
  await pass();
  run.abort();
  expect(await run.result).toMatchObject({ status: "aborted", text: "So far" });
  expect((await bot({ finish: "refusal" }).run("Hi")).status).toBe("refused");
  expect((await rejection(bot(down("config")).run("Hi"))).code).toBe("config");
  expect(spare.requests).toEqual([]);
});

test.each(protocols.flatMap((from) => protocols.map((to) => [from, to])))(
  "a turn begun on %s ends on %s",
  async (from, to) => {
    const opening = { reasoning: "Think", calls: [{ name: "t" }, { name: "t" }] };
    const [a, b] = [onWire(from, [opening, { text: ["Cut", " off"], cutAfter: 1 }]), onWire(to, ["Done"])];
    const execute = vi.fn(() => "found");
    const result = await finish(agent({ model: fallback(a.model, b.model), tools: { t: act(execute) } }).run("Go"));
    expect([...a.fake.refusals, ...b.fake.refusals]).toEqual([]);
    expect(result.text).toBe("Done");
    expect(execute).toHaveBeenCalledTimes(2);
    expect(a.fake.open + b.fake.open).toBe(0);
    await expectSendable(result);
  },
);

test("the window is the smallest known, and wrong arguments are named", () => {
  const sized = (contextWindow?) => scriptedModel([], { contextWindow });
  expect(fallback(sized(900), sized(), sized(500)).contextWindow).toBe(500);
  expect(() => fallback()).toThrow("at least one model");
  expect(() => fallback([sized()] as any)).toThrow("Each argument of fallback() must be a model");
});

describe("usage counts once", () => {
  const usage = { input: 10, output: 1 };
  const pair = () => fallback(model("a", [{ usage, error: down() }]), model("b", [{ text: "ok", usage }]));

  test.each([
    ["passes the call on", (inner) => (request, emit) => inner.generate(request, emit)],
    ["copies the request", (inner) => (request, emit) => inner.generate({ ...request, instructions: "Hi" }, emit)],
    ["copies the reply", (inner) => (request, emit) => inner.generate(request, emit).then(structuredClone)],
    [
      "has a signal of its own",
      (inner) => (request, emit) => inner.generate({ ...request, signal: AbortSignal.any([request.signal]) }, emit),
    ],
    [
      "has a signal of its own and copies the reply",
      (inner) => (request, emit) =>
        inner.generate({ ...request, signal: AbortSignal.any([request.signal]) }, emit).then(structuredClone),
    ],
    ["is a fallback", (inner) => fallback(inner).generate],
  ])("inside a wrapper that %s", async (_, wrap) => {
    const onUsage = vi.fn();
    const result = await agent({ model: { id: "wrapper", generate: wrap(pair()) }, middleware: [{ onUsage }] }).run(
      "Go",
    );

    expect([result.text, result.usage.input, onUsage.mock.calls.length]).toEqual(["ok", 20, 2]);
  });

  test("and nothing throws when it is called by hand, with no run", async () => {
    const request = { messages: [], tools: [], settings: {}, signal: new AbortController().signal };

    expect(await pair().generate(request, () => {})).toMatchObject({ model: "b", usage });
  });
});

test("when every model fails, the error names each with its reason", async () => {
  const first = scriptedModel([new AgentError("auth", "Wrong key")], { id: "first" });
  const second = scriptedModel([new AgentError("network", "Down")], { id: "second" });
  const failed = agent({ model: fallback(first, second), retries: 0 }).run("Go");
  await expect(failed).rejects.toMatchObject({ code: "network", message: '"first": Wrong key\n"second": Down' });
});
