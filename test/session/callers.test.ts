import { session } from "isolane/session";
import { describe, expect, test } from "vitest";
import { eventsOf, listen, outline, setUp } from "../server/kit.ts";
import { approving, crashSite, delegate, does, using } from "./support.ts";

function served(options = {}, agentOptions = {}) {
  const rig = setUp(options, agentOptions);
  const [ann, bob] = ["ann", "bob"].map((name) => rig.at("s", { "x-user": name })) as [any, any];
  return { ...rig, ann, bob, ranAs: () => rig.ran.map(({ name, app }) => `${name} as ${app}`) };
}

const steer = (user: any, input: string) => user.call("POST", "/steer", { input });
const approveAll = async (user: any) => eventsOf(user.answer(...approving((await user.standing()).pending)));

describe("work runs as the caller who began it", () => {
  test("when another approves it", async () => {
    const { ann, bob, ranAs } = served();
    await eventsOf(bob.send("hi"));
    await eventsOf(ann.send("pay"));
    await steer(bob, "quick");
    await approveAll(bob);

    expect(ranAs()).toEqual(["pay as ann"]);
  });

  test("when another's input was refused in between", async () => {
    const run = (messages: any, next: any, { app }: any) =>
      app === "bob" ? Promise.reject(new Error("no")) : next(messages);
    const { ann, bob, ranAs } = served({}, { middleware: [{ run }] });
    await eventsOf(ann.send("pay"));
    await eventsOf(bob.send("hi"));
    await approveAll(bob);

    expect(ranAs()).toEqual(["pay as ann"]);
  });

  test("inside a sub-agent, when another approves it and a third's request recovers it", async () => {
    const { store, copy, crash } = crashSite();
    const apps: unknown[] = [];
    const tools = {
      crash: does(crash, { needsApproval: true }),
      later: does((_, { app }) => apps.push(app), { needsApproval: true }),
    };
    const assistant = using({ child: delegate(using(tools, { concurrency: 1 })) });
    const { ann, bob } = served({ agent: assistant, store });
    await eventsOf(ann.send("go"));
    await approveAll(bob);
    await eventsOf(served({ agent: assistant, store: copy }).at("s", { "x-user": "eve" }).follow());

    expect(apps).toEqual(["ann", "ann"]);
  });

  test("and the log says so for a run that is carried on", async () => {
    const { store, copy, crash } = crashSite();
    const apps: unknown[] = [];
    let fails = true;
    const model = (request: any, next: any) => (fails ? Promise.reject(new Error("down")) : next(request));
    const tools = { crash: does(crash), later: does((_, { app }) => apps.push(app)) };
    const assistant = using(tools, { concurrency: 1, middleware: [{ model }] });
    await eventsOf(served({ agent: assistant, store }).ann.send("go"));
    fails = false;
    await session(assistant, { store, id: "s" }).carryOn({ app: "host" });
    await eventsOf(served({ agent: assistant, store: copy }).bob.follow());

    expect(apps).toEqual(["host", "ann"]);
  });
});

describe("steered input", () => {
  test.each([undefined, (name: string) => name])(
    "that waits joins only a run of its caller (%#)",
    async (callerKey) => {
      const { ann, bob, ranAs } = served({ callerKey });
      await eventsOf(ann.send("hi"));
      await steer(bob, "quick");
      await eventsOf(ann.send("more"));
      expect(ranAs()).toEqual([]);

      await eventsOf(bob.send("mine"));
      expect(ranAs()).toEqual(["quick as bob"]);
    },
  );

  test.each([
    ["joins another's live run", undefined, ["slow as ann", "quick as ann"]],
    ["with callerKey, does not join another's live run", (name: string) => name, ["slow as ann"]],
    ["with a callerKey that gives nothing, does not either", () => undefined, ["slow as ann"]],
    ["joins a live run whose caller has the same key", (name: string) => name.length, ["slow as ann", "quick as ann"]],
  ])("%s", async (_, callerKey, expected) => {
    const { ann, bob, gate, ranAs } = served({ callerKey });
    const events = listen(await ann.send("slow"));
    await events.until("tool-start");
    await steer(bob, "quick");
    gate.resolve();
    await events.until();

    expect(ranAs()).toEqual(expected);
  });

  test("from a server with callerKey does not join the live run of a session that has none", async () => {
    const { bob, settings, gate, ranAs } = served({ callerKey: (name: string) => name });
    const stream = session(settings.agent, { store: settings.store, id: "s" }).stream("slow", { app: "host" });
    for await (const { type } of stream) {
      if (type !== "tool-start") continue;
      await steer(bob, "quick");
      gate.resolve();
    }

    expect(ranAs()).toEqual(["slow as host"]);
  });

  test("that missed the live run it was meant for does not join that caller's next one", async () => {
    const { ann, bob, ranAs } = served();
    const events = listen(await ann.send("slow"));
    await events.until("tool-start");
    await steer(bob, "quick");
    await ann.stop();
    await events.until();
    await eventsOf(ann.send("more"));

    expect(ranAs()).toEqual(["slow as ann"]);
  });

  test("knows its caller whatever the order of the keys", async () => {
    const callers = [
      { user: 1, team: 2 },
      { team: 2, user: 1 },
    ];
    const { chat } = setUp({ authorize: () => ({ caller: callers[0] }) });
    await eventsOf(chat.send("hi"));
    await steer(chat, "also");
    callers.shift();
    await eventsOf(chat.send("more"));

    expect(outline((await chat.standing()).messages).slice(2)).toEqual([
      "user: more",
      "user: also",
      "assistant: Heard also",
    ]);
  });
});
