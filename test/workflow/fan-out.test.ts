import { memoryStore } from "isolane/session";
import { workflow } from "isolane/workflow";
import { expect, test } from "vitest";
import { z } from "zod";
import { flaky, gate, namesOf, rejection, setUp } from "./kit.ts";

test("a map keeps the items' order, and reads and runs no more than `concurrency` at once", async () => {
  let inFlight = 0;
  let most = 0;
  function* items() {
    for (let item = 0; item < 300; item++) {
      most = Math.max(most, ++inFlight);
      yield item;
    }
  }
  async function double(item, flow) {
    const result = await flow.step("double", () =>
      item % 50 ? item * 2 : new Promise((done) => setTimeout(done, 1, item * 2)),
    );
    inFlight--;
    return result;
  }
  const { doc } = setUp((flow) => flow.map("all", items(), double, { concurrency: 5 }));
  expect((await doc.run(null)).output).toEqual(Array.from({ length: 300 }, (_, item) => item * 2));
  expect(most).toBe(5);
});

test("a retry of a fan-out runs only the items that failed", async () => {
  const mend = { b: flaky(1, "b"), e: flaky(1, "e") };
  const { doc, ran } = setUp((flow, work) =>
    flow.map("pages", [..."abcdef"], (item, own) => own.step("fetch", work(item, mend[item] ?? item)), {
      concurrency: 2,
    }),
  );
  expect((await rejection(doc.run(null))).step).toBe("pages/1/fetch");
  expect(ran.splice(0).join("")).toBe("abcdef");
  expect([(await doc.retry()).output.join(""), ran]).toEqual(["abcdef", ["b", "e"]]);
});

test("keyed items keep their results when a deploy changes their order", async () => {
  const over = (items) => async (flow, work) => {
    const results = await flow.map("m", items, (item, own) => own.step("s", work(item)), { key: (item) => item });
    await flow.wait("go");
    return results.join("");
  };
  const { doc, deploy, ran } = setUp(over([..."ab"]));
  await doc.run(null);
  await doc.send("go");
  expect([(await deploy(over([..."cba"])).run(null)).output, ran.join("")]).toEqual(["cba", "abc"]);
});

test("parallel steps that start in another order, and steps in a child, keep their own results", async () => {
  const inOrder = (names) => async (flow, work) => {
    const child = workflow({ input: z.string(), run: (name, own) => own.step("a", work(`child of ${name}`)) });
    const pairs = names.map(async (name) => [
      name,
      [await flow.step(name, work(name)), await flow.child(`${name}-child`, child, name)],
    ]);
    const results = Object.fromEntries(await Promise.all(pairs));
    await flow.wait("go");
    return results;
  };
  const { doc, deploy, ran } = setUp(inOrder(["a", "b"]));
  await doc.run(null);
  await doc.send("go");
  const { output } = await deploy(inOrder(["b", "a"])).run(null);
  expect([output, ran.length]).toEqual([{ a: ["a", "child of a"], b: ["b", "child of b"] }, 4]);
});

test("a replay gets outcomes in the order in which they were stored", async () => {
  const gates = Array.from({ length: 20 }, gate);
  const order = gates.map((_, at) => (at * 7) % 20);
  const seen = [];
  const { doc } = setUp(async (flow) => {
    const arrived = [];
    gates[order[0]].open();
    const next = (at) => gates[order[arrived.push(at)]]?.open();
    await Promise.all(gates.map(({ promise }, at) => flow.step(`s${at}`, () => promise).then(() => next(at))));
    seen.push(arrived);
    await flow.wait("go");
  });
  await doc.run(null);
  await doc.run(null);
  expect(seen).toEqual([order, order]);
});

test("waits in items and children are known by their paths", async () => {
  const child = workflow({ run: (_, flow) => flow.wait("ok") });
  const { doc } = setUp((flow) => flow.map("docs", [1, 2], (item, own) => own.child("review", child, item)));
  expect(namesOf((await doc.run(null)).waits)).toEqual(["docs/0/review/ok", "docs/1/review/ok"]);
  await doc.send("docs/1/review/ok", "second");
  await doc.send("docs/0/review/ok", "first");
  expect((await doc.run(null)).output).toEqual(["first", "second"]);
});

test("a child's input that fails its schema is refused with its path", async () => {
  const child = workflow({ input: z.object({ url: z.string() }), run: () => 1 });
  const { doc } = setUp((flow) => flow.child("load", child, { url: 1 }));
  expect((await rejection(doc.run(null))).message).toMatch(/"load" is not valid: url:/);
});

test("1,000 steps with 1 KB results write under 1.5 MB, though the loop carries them all along", async () => {
  const inner = memoryStore();
  let bytes = 0;
  const append = (id, at, entries) => {
    bytes += JSON.stringify(entries).length;
    return inner.append(id, at, entries);
  };
  async function loop(flow) {
    const all = [];
    for (let turn = 0; turn < 1000; turn++) all.push(await flow.step(`step-${turn}`, () => "x".repeat(1024)));
    return all.length;
  }
  const { doc } = setUp(loop, { store: { ...inner, append } });
  expect((await doc.run(null)).output).toBe(1000);
  expect(bytes).toBeLessThan(1_500_000);
});

test.each([
  ["an error of their own", (error) => new Error(`An item failed: ${error.message}`)],
  ["a string", (error) => error.message],
])("a retry runs the failed steps of items that threw %s, and none that an item dealt with", async (_, reword) => {
  const works = { a: flaky(1), b: flaky(1), c: flaky(1), d: "fine" };
  const { doc, ran } = setUp((flow, work) => {
    const each = (key, item) =>
      item
        .step("work", work(key, works[key]))
        .catch((error) => (key === "b" ? "skipped" : Promise.reject(reword(error))));
    return flow.map("all", Object.keys(works), each, { concurrency: 1 });
  });
  await rejection(doc.run());
  ran.length = 0;
  expect((await doc.retry()).output).toEqual(["mended", "skipped", "mended", "fine"]);
  expect(ran).toEqual(["a", "c"]);
});

test("one retry also runs the failed items of a map that another branch's failure cut short", async () => {
  const [first, other] = [flaky(1), flaky(1)];
  const secondBegan = gate();
  const { doc } = setUp((flow) =>
    Promise.all([
      flow.step("other", () => secondBegan.promise.then(other)),
      flow.map(
        "all",
        [first, secondBegan.open],
        async (work, item, index) => {
          await item.step("work", work);
          if (index === 1) await item.wait("go");
        },
        { concurrency: 1 },
      ),
    ]),
  );
  expect((await rejection(doc.run())).step).toBe("other");
  await doc.retry();
  await doc.send("all/1/go");
  expect((await doc.run()).status).toBe("completed");
});
