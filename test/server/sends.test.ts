import { AgentError, agent, tool } from "isolane";
import { memoryStore, session } from "isolane/session";
import { scriptedModel } from "isolane/testing";
import { describe, expect, test } from "vitest";
import * as z from "zod";
import { deferred, eventsOf, listen, messagesIn, outline, refusal, setUp } from "./kit.ts";

/** Lets each user do only the actions that the header `x-may` lists, and notes what was asked. */
function permissions() {
  const asked: string[] = [];
  function authorize(request: Request, { action }: any) {
    asked.push(action);
    return (request.headers.get("x-may") ?? action).includes(action) && { caller: request.headers.get("x-user") };
  }
  return { asked, authorize };
}

describe("an edit", () => {
  test("replaces a message and all after it in one append, and needs send and rewind", async () => {
    const { asked, authorize } = permissions();
    const inner = memoryStore();
    const appends: string[][] = [];
    const append = (id: string, at: number, entries: any[]) => {
      appends.push(entries.map(({ type }) => type));
      return inner.append(id, at, entries);
    };
    const { chat, at } = setUp({ authorize, store: { ...inner, append } });
    const [{ id: replaces }] = messagesIn(await eventsOf(chat.send("one")));
    for (const may of ["send", "rewind"]) {
      const denied = at("c", { "x-may": may }).call("POST", "/runs", { input: "no", replaces });
      expect(await refusal(denied)).toEqual([403, "forbidden"]);
    }
    asked.length = appends.length = 0;
    await eventsOf(chat.call("POST", "/runs", { input: "uno", replaces }));
    expect([asked, appends[0]]).toEqual([
      ["send", "rewind"],
      ["rewind", "run", "message"],
    ]);
    expect(outline((await chat.standing()).messages)).toEqual(["user: uno", "assistant: Heard uno"]);
  });

  test("through run middleware is one run, in format 1, and names its run again for the first release", async () => {
    const { at, settings } = setUp({}, { middleware: [{ run: (messages: any, next: any) => next(messages) }] });
    const chat = at("c", { "x-user": "ann" });
    const [{ id: replaces }] = messagesIn(await eventsOf(chat.send("one")));
    const { length } = await settings.store.read("c");
    await eventsOf(chat.call("POST", "/runs", { input: "uno", replaces }));
    const entries = await settings.store.read("c", length);
    expect(entries.map(({ v, type }: any) => `${v} ${type}`)).toEqual(
      ["run", "rewind", "run", "message", "message", "end"].map((type) => `1 ${type}`),
    );
    expect(entries[2]).toMatchObject({ run: entries[0].run, caller: "ann" });
    expect(entries.slice(1, 4).map(({ after }: any) => after)).toEqual([entries[0].id, undefined, undefined]);
    const runs = await session(settings.agent, { store: settings.store, id: "c" }).runs();
    expect(runs.map(({ status }) => status)).toEqual(["completed", "completed"]);
    expect(outline((await chat.standing()).messages)).toEqual(["user: uno", "assistant: Heard uno"]);
  });

  test("runs once if it is repeated, and changes nothing if its message is gone or is no user's", async () => {
    const { chat, model } = setUp();
    const [{ id: replaces }] = messagesIn(await eventsOf(chat.send("one")));
    const edit = (id: string, headers = {}) => chat.call("POST", "/runs", { input: "uno", replaces: id }, headers);
    const first = await eventsOf(edit(replaces, { "idempotency-key": "k" }));
    expect(await eventsOf(edit(replaces, { "idempotency-key": "k" }))).toEqual(first);
    for (const id of [replaces, messagesIn(first)[1].id]) expect(await refusal(edit(id))).toEqual([409, "conflict"]);
    expect([model.requests.length, (await chat.standing()).messages]).toEqual([2, messagesIn(first)]);
  });
});

describe("carrying on", () => {
  /** Ann's booking is done, and the model's next request has failed. */
  async function afterFailure(failures = 1) {
    const { asked, authorize } = permissions();
    const booked: unknown[] = [];
    const apps: unknown[] = [];
    const book = tool({ description: "Book", input: z.object({}), execute: (_, { app }) => booked.push(app) });
    let left = failures;
    const model = scriptedModel(({ messages }) => {
      if (messages.length === 1) return { calls: [{ name: "book" }] };
      if (left-- > 0) throw new AgentError("provider", "a secret");
      return "Booked";
    });
    const app = ({ caller }: any) => apps.push(caller) && caller;
    const server = setUp({ authorize, app, agent: agent({ model, tools: { book }, retries: 0 }) });
    await eventsOf(server.at("c", { "x-user": "ann" }).send("book it"));
    asked.length = 0;
    const carryOn = (user: string, may: string) =>
      server.at("c", { "x-user": user, "x-may": may }).call("POST", "/runs", { carryOn: true });
    return { ...server, asked, booked, apps, carryOn };
  }

  test("keeps what was done, and needs only send for one's own run", async () => {
    const { chat, asked, booked, carryOn } = await afterFailure();
    const { lastRun } = await chat.read();
    expect(lastRun).toMatchObject({ status: "failed", canCarryOn: true, error: { code: "provider" } });
    expect(lastRun.error.message).not.toContain("secret");
    asked.length = 0;
    expect(outline(messagesIn(await eventsOf(carryOn("ann", "send"))))).toEqual(["assistant: Booked"]);
    expect([asked, booked]).toEqual([["send"], ["ann"]]);
    expect(await refusal(carryOn("ann", "send"))).toEqual([409, "conflict"]);
  });

  test("needs answer too for another caller's run, which stays that caller's", async () => {
    const { apps, carryOn } = await afterFailure();
    for (const may of ["send", "answer"]) expect(await refusal(carryOn("bob", may))).toEqual([403, "forbidden"]);
    expect((await eventsOf(carryOn("bob", "send answer"))).at(-1).status).toBe("completed");
    expect(apps).toEqual(["ann", "ann"]);
  });

  test("twice at once goes on once, even if that fails again", async () => {
    const { apps, carryOn, idle } = await afterFailure(9);
    await Promise.all([1, 2].map(async () => (await carryOn("ann", "send")).text()));
    await idle();
    expect(apps).toHaveLength(2);
  });
});

describe("a key", () => {
  test("that comes again with other input is a 409, also on another server", async () => {
    const { chat, settings } = setUp();
    const key = { "idempotency-key": "k" };
    await eventsOf(chat.send("one", key));
    for (const each of [chat, setUp({ store: { ...settings.store } }).chat]) {
      expect(await refusal(each.send("two", key))).toEqual([409, "key-reused"]);
      expect((await eventsOf(each.send([{ text: "one", type: "text" }], key))).at(-1).status).toBe("completed");
    }
    expect((await chat.standing()).messages).toHaveLength(2);
  });

  test("that two queued sends share refuses the second", async () => {
    const { chat, gate } = setUp();
    const running = listen(await chat.send("slow"));
    await running.until("tool-start");
    const first = await chat.send("one", { "idempotency-key": "k" });
    const second = await chat.send("two", { "idempotency-key": "k" });
    gate.resolve();
    expect((await eventsOf(first)).at(-1).status).toBe("completed");
    expect(await eventsOf(second)).toMatchObject([{ sseId: "refused", error: { code: "key-reused" } }]);
  });
});

describe("a deleted conversation", () => {
  test("refuses what was meant for it, also once its id is in use again", async () => {
    const { chat, settings } = setUp();
    const response = await chat.send("one");
    const log = response.headers.get("isolane-log");
    await response.text();
    expect(log).toBe((await chat.read()).log);
    await chat.call("DELETE", "");
    for (const stored of [0, 4]) {
      for (const route of ["/runs", "/steer", "/rewind"]) {
        expect(await refusal(chat.call("POST", route, { input: "late", messageId: "m", log }))).toEqual([
          409,
          "deleted",
        ]);
      }
      expect(await settings.store.read("c")).toHaveLength(stored);
      await eventsOf(chat.send("anew"));
    }
  });

  test("is not brought back by a send that waited on another server", async () => {
    const { chat, settings } = setUp();
    await listen(await chat.send("slow")).until("tool-start");
    const slowLock = async (id: string, work: any, options: any) => {
      await deleted.promise;
      return settings.store.lock(id, work, options);
    };
    const deleted = deferred();
    const queued = await setUp({ store: { ...settings.store, lock: slowLock } }).chat.send("late");
    await chat.call("DELETE", "");
    deleted.resolve();
    expect(await eventsOf(queued)).toMatchObject([{ error: { code: "deleted" } }]);
    expect(await settings.store.read("c")).toEqual([]);
  });
});

describe("a steer", () => {
  const authorize = (request: Request) => ({
    caller: { user: request.headers.get("x-user"), tab: request.headers.get("x-tab") },
  });
  const callerKey = ({ user }: any) => user;

  test.each([{}, { callerKey }])(
    "that waits is shown, and joins only a run of its own caller (%o)",
    async (options) => {
      const { at, ran } = setUp({ authorize, ...options });
      const [customer, staff] = [at("c", { "x-user": "customer" }), at("c", { "x-user": "staff" })];
      await eventsOf(customer.send("hi"));
      await customer.call("POST", "/steer", { input: "quick" });
      await eventsOf(staff.send("hello"));
      expect([outline((await staff.standing()).steers), ran]).toEqual([["user: quick"], []]);
      await eventsOf(customer.send("again"));
      expect([(await staff.standing()).steers, ran.map(({ app }) => app.user)]).toEqual([undefined, ["customer"]]);
    },
  );

  test("that is repeated with its key enters once, and other words under that key are kept", async () => {
    const { chat } = setUp();
    await eventsOf(chat.send("hi"));
    for (const input of ["a", "a", "b"]) await chat.call("POST", "/steer", { input }, { "idempotency-key": "k" });
    expect(outline((await chat.standing()).steers)).toEqual(["user: a", "user: b"]);
  });

  test.each([
    ["joins another caller's live run", {}, "customer", 2],
    ["waits out another caller's live run with callerKey", { callerKey }, "customer", 1],
    ["joins the same user's live run from another tab with callerKey", { callerKey }, "staff", 2],
  ])("%s", async (_, options, user, calls) => {
    const { at, ran, gate } = setUp({ authorize, ...options });
    const running = listen(await at("c", { "x-user": "staff" }).send("slow"));
    await running.until("tool-start");
    await at("c", { "x-user": user, "x-tab": "2" }).call("POST", "/steer", { input: "quick" });
    gate.resolve();
    await running.until();
    expect(ran).toHaveLength(calls);
  });
});

test.each([
  ["many parts", `{"input":[${'"a",'.repeat(1000)}"a"]}`, "1000 parts"],
  ["many answers", `{"answers":[${"{},".repeat(1000)}{}]}`, "1000 answers"],
  ["many values", `{"input":"a","more":[${"{},".repeat(300_000)}{}]}`, "500000 JSON values"],
  ["deep nesting", `{"input":${"[".repeat(600_000)}`, "500000 JSON values"],
  ["many bytes", `{"input":"${"a".repeat(9_000_000)}"}`, "8 MiB"],
])("a body with %s is refused by its limit", async (_, body, limit) => {
  const headers = { "content-type": "application/json" };
  const response = await setUp().serve(new Request("http://localhost/c/runs", { method: "POST", headers, body }));
  expect([response.status, (await response.json()).error.message]).toEqual([413, expect.stringContaining(limit)]);
});

test("a long text full of commas, brackets and quotes is one value", async () => {
  const { chat } = setUp({}, { model: scriptedModel(["ok"]) });
  expect((await eventsOf(chat.send('\\",[{,'.repeat(200_000)))).at(-1).status).toBe("completed");
});

test.each([
  {},
  { carryOn: false },
  { carryOn: true, input: "a" },
  { carryOn: true, replaces: "m" },
  { input: "a", replaces: 1 },
  { input: "a", log: 1 },
])("the body %o is a 400", async (body) => {
  expect(await refusal(setUp().chat.call("POST", "/runs", body))).toEqual([400, "bad-request"]);
});
