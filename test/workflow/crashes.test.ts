import fc from "fast-check";
import { memoryStore } from "isolane/session";
import { job, workflow } from "isolane/workflow";
import { expect, test } from "vitest";
import { act, boom, dyingAt, usingTools } from "./kit.ts";

/** Does what callers would until the job ends: runs it, sends each wait its name, and approves each call. */
async function finish(doc) {
  let result = await doc.run(null);
  while (result.status === "paused") {
    for (const { name, sleep } of result.waits) if (!sleep) await doc.send(name, name);
    result = await doc.resume(result.pending.map(({ call }) => ({ callId: call.id, approved: true })));
  }
  return result;
}

/** Runs a job in a process that dies at a write. `undefined` if it died, or else the result or the error. */
async function attempt(definition, store, write, landed) {
  const process = dyingAt(store, write, landed);
  const ended = finish(job(definition, { store: process.store, id: "job" })).catch((error) => error);
  const result = await Promise.race([ended, process.died]);
  return process.dead ? undefined : result;
}

function order(ran: string[]) {
  const work = (name) => () => ran.push(name) && name;
  const clerk = usingTools({ pay: act(work("pay"), { needsApproval: true }) }).bot;
  const shipping = workflow({
    run: async (box, flow) => [await flow.step("pack", work("ship/pack")), box, await flow.wait("address")],
  });
  return workflow({
    async run(_, flow) {
      const loaded = await flow.step("load", work("load"));
      const [items, paid, shipped] = await Promise.all([
        flow.map("items", [0, 1, 2], (at, item) => item.step("fetch", work(`items/${at}/fetch`)), { concurrency: 2 }),
        flow.agent("clerk", clerk, "pay"),
        flow.child("ship", shipping, loaded),
      ]);
      const signed = (await flow.wait("sign-off")) === "sign-off";
      const last = await (signed ? flow.step("publish", work("publish")) : flow.step("reject", work("reject")));
      return { items, paid: paid.text, shipped, last };
    },
  });
}

test("killed at every write, no step runs twice, and the result is that of an unbroken run or names the step", async () => {
  const allSteps: string[] = [];
  const unbroken = await attempt(order(allSteps), memoryStore(), Infinity, false);
  expect(allSteps).toHaveLength(7);
  const abandoned = new Set();
  for (let death = 2; ; death++) {
    const [ran, store] = [[], memoryStore()];
    if (await attempt(order(ran), store, death >> 1, death % 2 === 1)) break;
    const where = `write ${death / 2}`;
    const doc = job(order(ran), { store, id: "job" });
    let result = await finish(doc).catch((error) => error);
    expect(ran, where).toEqual([...new Set(ran)]);
    if (result instanceof Error) {
      expect(result, where).toMatchObject({ code: "abandoned", message: expect.stringContaining(result.step) });
      const named = (await doc.status()).steps.filter(({ status }) => status === "abandoned").map(({ name }) => name);
      expect(named, where).toContain(result.step);
      for (const name of named) abandoned.add(name);
      // Once a person has named them, they alone run again. Another that was cut off is found only then.
      result = await retryAbandoned(doc, named);
      for (const name of new Set(ran)) {
        expect(ran.filter((each) => each === name).length, where).toBeLessThanOrEqual(named.includes(name) ? 2 : 1);
      }
    }
    // The agent is told of a tool that was cut off, and goes on.
    const isPayCutOff = result.output.paid.startsWith("[abandoned");
    if (isPayCutOff) abandoned.add("pay");
    expect({ ...result.output, ...(isPayCutOff && { paid: "pay" }) }, where).toEqual(unbroken.output);
    expect(result.usage, where).toEqual(unbroken.usage);
  }
  expect([...abandoned].sort()).toEqual(allSteps.sort());
});

/** Adds to `named` each further step that turns out to be abandoned. */
async function retryAbandoned(doc, named: string[], next = [...named]) {
  try {
    await doc.retry({ abandoned: next });
    return await finish(doc);
  } catch (error) {
    if (error.code !== "abandoned" || named.includes(error.step)) throw error;
    named.push(error.step);
    return retryAbandoned(doc, named, [error.step]);
  }
}

// Generated workflows. A program is a tree, which `interpret` runs on any flow.

const { program } = fc.letrec((tie) => {
  const some = fc.array(tie("program"), { minLength: 1, maxLength: 3 });
  const step = fc.record({ is: fc.constant("step"), value: fc.nat(9), delay: fc.nat(3), idempotent: fc.boolean() });
  return {
    program: fc.oneof(
      { maxDepth: 3, depthSize: "medium" },
      step,
      fc.record({ is: fc.constantFrom("wait", "sleep", "throw") }),
      fc.record({ is: fc.constantFrom("sequence", "all", "branch", "child"), parts: some }),
      fc.record({ is: fc.constantFrom("sequence", "all"), parts: some }),
      fc.record({ is: fc.constant("map"), parts: some, concurrency: fc.integer({ min: 1, max: 3 }) }),
    ),
  };
});

/** 0 is no delay, 1 a few turns of the promise queue, and the rest a timer. */
async function delay(kind) {
  if (kind === 1) for (let turn = 0; turn < 300; turn++) await undefined;
  if (kind > 1) await new Promise((done) => setTimeout(done, kind - 2));
}

/** `name` is the node's name in its flow, and `effects.run` is told its path in the job. */
async function interpret(node, flow, prefix, name, effects) {
  const path = prefix + name;
  const part = (each, at) => interpret(each, flow, prefix, `${name}.${at}`, effects);
  switch (node.is) {
    case "step": {
      const work = () => effects.run(path, node.idempotent) && delay(node.delay).then(() => node.value);
      return flow.step(name, work, { idempotent: node.idempotent }).catch(effects.recover(path, node.value));
    }
    case "throw": {
      const work = () => effects.run(path) && boom(path)();
      return flow
        .step(name, work)
        .catch((error) => (error.message === path ? path : effects.recover(path, path)(error)));
    }
    case "wait":
      return flow.wait(name);
    case "sleep":
      return flow.sleep(name, 1).then(() => "slept");
    case "all":
      return Promise.all(node.parts.map(part));
    case "sequence": {
      const values = [];
      for (const [at, each] of node.parts.entries()) values.push(await part(each, at));
      return values;
    }
    case "branch": {
      const first = await part(node.parts[0], "if");
      const chosen = JSON.stringify(first).length % node.parts.length;
      return [first, await part(node.parts[chosen], chosen)];
    }
    case "child": {
      const run = (parts, inner) => interpret({ is: "sequence", parts }, inner, `${path}/`, "top", effects);
      return flow.child(name, workflow({ run }), node.parts);
    }
    default:
      return flow.map(name, node.parts, (each, item, at) => interpret(each, item, `${path}/${at}/`, "top", effects), {
        concurrency: node.concurrency,
      });
  }
}

/** A flow that stores nothing. */
const plainFlow = (prefix = "") => ({
  step: async (_name, work) => work(),
  wait: async (name) => prefix + name,
  sleep: async () => {},
  child: (name, { run }, input) => run(input, plainFlow(`${prefix}${name}/`)),
  map: (name, items, each) =>
    Promise.all(items.map((item, at) => each(item, plainFlow(`${prefix}${name}/${at}/`), at))),
});

/** Counts each step's runs. A step that is abandoned gets its value from the workflow's `catch`. */
function tally() {
  const runs = new Map<string, number>();
  const [repeatable, abandoned] = [new Set(), new Set()];
  return {
    runs,
    repeatable,
    abandoned,
    run(path, idempotent?) {
      if (idempotent) repeatable.add(path);
      return runs.set(path, (runs.get(path) ?? 0) + 1);
    },
    recover: (path, value) => (error) => {
      expect(error).toMatchObject({ code: "abandoned", step: path });
      abandoned.add(path);
      return value;
    },
  };
}

const deaths = fc.array(fc.tuple(fc.integer({ min: 1, max: 12 }), fc.boolean()), { minLength: 1, maxLength: 5 });
const slowness = fc.array(fc.nat(2), { minLength: 1, maxLength: 5 });
const settings = { seed: Number(process.env.SEED ?? 16), numRuns: Number(process.env.RUNS ?? 60) };

/** Each append takes the next of these delays. */
function slowStore(delays) {
  const inner = memoryStore();
  let count = 0;
  return { ...inner, append: (...args) => delay(delays[count++ % delays.length]).then(() => inner.append(...args)) };
}

async function throughDeaths(definition, store, schedule) {
  for (const [write, landed] of schedule) await attempt(definition, store, write, landed);
  return finish(job(definition, { store, id: "job" }));
}

test("a generated workflow with random crashes and delays gives what a plain run of it gives", async () => {
  const seen = { abandoned: 0, repeated: 0 };
  const property = fc.asyncProperty(program, deaths, slowness, async (tree, schedule, delays) => {
    const [plain, durable] = [tally(), tally()];
    const expected = await interpret(tree, plainFlow(), "", "top", plain);
    const definition = workflow({ run: (_, flow) => interpret(tree, flow, "", "top", durable) });
    expect((await throughDeaths(definition, slowStore(delays), schedule)).output).toEqual(expected);
    expect(new Set([...durable.runs.keys(), ...durable.abandoned])).toEqual(new Set(plain.runs.keys()));
    const repeated = [...durable.runs].filter(([, count]) => count > 1);
    expect(repeated.filter(([path]) => !durable.repeatable.has(path))).toEqual([]);
    seen.abandoned += durable.abandoned.size;
    seen.repeated += repeated.length;
  });
  await fc.assert(property, settings);
  expect(Math.min(seen.abandoned, seen.repeated)).toBeGreaterThan(0);
}, 120_000);

test("every replay of generated branches sees them finish in the same order", async () => {
  const branches = fc.array(program, { minLength: 2, maxLength: 3 });
  const property = fc.asyncProperty(branches, deaths, slowness, async (trees, schedule, delays) => {
    const orders: number[][] = [];
    async function run(_, flow) {
      const finished: number[] = [];
      orders.push(finished);
      await Promise.all(
        trees.map((tree, at) => interpret(tree, flow, "", `b${at}`, tally()).then(() => finished.push(at))),
      );
      await flow.wait("last");
      return finished;
    }
    const { output } = await throughDeaths(workflow({ run }), slowStore(delays), schedule);
    expect(orders.length).toBeGreaterThan(1);
    for (const finished of orders) expect(finished).toEqual(output.slice(0, finished.length));
  });
  await fc.assert(property, { ...settings, numRuns: settings.numRuns / 2 });
}, 120_000);
