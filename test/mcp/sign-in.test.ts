import { inspect } from "node:util";
import { agent, subagent, textOf } from "isolane";
import { mcp, mcpSignIn } from "isolane/mcp";
import { handler } from "isolane/server";
import { memoryStore, session } from "isolane/session";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { finish, rejection } from "../core/kit.ts";
import { eventsOf } from "../server/kit.ts";
import { gate } from "./official.ts";
import { ISSUER, ISSUER_METADATA, RESOURCE_METADATA, refusal, SERVER, TOKEN, world } from "./sign-in-world.ts";
import { calling, resultsOf } from "./support.ts";

const whoRan = (result) => resultsOf(result).map(textOf).join();
const queryOf = (address: string) => Object.fromEntries(new URL(address).searchParams);
const needsSignIn = {
  code: "sign-in",
  public: true,
  retryable: false,
  message: "Sign in to tools.example.com to go on.",
};
const expectNoSecret = (value) => expect(inspect(value, { depth: null, showHidden: true })).not.toMatch(/secret-/);

function moveClock(ms: number) {
  vi.setSystemTime(Date.now() + ms);
  vi.useFakeTimers({ toFake: ["Date"], now: vi.getMockedSystemTime()!, shouldAdvanceTime: true });
  onTestFinished(() => void vi.useRealTimers());
}

describe("signing in", () => {
  test("a run asks for it, start knows which server, and each user then runs as themselves", async () => {
    const { signIn, run, approve, enter, sentTo } = world();
    expect(await rejection(run())).toMatchObject(needsSignIn);
    const address = await signIn.start("ann", { data: { chat: "c1" } });
    expect(queryOf(address)).toMatchObject({ code_challenge_method: "S256", resource: SERVER, scope: "read" });
    expect(await signIn.finish("ann", approve(address, "ann"))).toEqual({ server: SERVER, data: { chat: "c1" } });
    await enter("bob");
    const results = await Promise.all([run("ann"), run("bob")]);
    expect(results.map(whoRan)).toEqual(["ann", "bob"]);
    expectNoSecret(results);
    expect((await rejection(run("cy"))).code).toBe("sign-in");
    expect(sentTo(`${ISSUER}/register`)).toHaveLength(1);
    expect((await rejection(signIn.start("ann"))).message).toMatch(/no run is waiting/);
  });

  test("a page reads the code and the words", async () => {
    const { middleware } = world();
    const bot = agent({ model: calling("pay"), middleware: [middleware()] });
    const options = { agent: bot, store: memoryStore(), authorize: () => ({ caller: "ann" }), app: () => "ann" };
    const handle = handler({ ...options, onError() {} } as any);
    const init = { method: "POST", headers: { "content-type": "application/json" }, body: '{"input":"go"}' };
    const events = await eventsOf(handle(new Request("https://app.example.com/c1/runs", init)));
    expect(events.at(-1).error).toMatchObject({ code: "sign-in", message: needsSignIn.message });
  });

  test("a session carries on from there once the user has signed in", async () => {
    const { middleware, enter } = world();
    const chat = session(agent({ model: calling("pay"), middleware: [middleware()] }), {
      store: memoryStore(),
      id: "s",
    });
    expect(await rejection(chat.run("go", { app: "ann" }))).toMatchObject(needsSignIn);
    await enter();
    expect(whoRan(await chat.carryOn({ app: "ann" }))).toBe("ann");
  });

  test("a sub-agent's need reaches the top run", async () => {
    const child = agent({ model: calling("pay"), middleware: [world().middleware()] });
    const lead = agent({
      model: calling(["ask", { task: "x" }]),
      tools: { ask: subagent(child, { description: "" }) },
    });
    expect(await rejection(lead.run("go", { app: "ann" }))).toMatchObject(needsSignIn);
  });

  test("one that ends in the middle of a run leaves the call unrun, and the run can go on later", async () => {
    const { run, enter, access, refresh, count, middleware } = world();
    await enter();
    const revoke = {
      tool(call, next) {
        access.clear();
        refresh.clear();
        return next(call);
      },
    };
    const error = await rejection(run("ann", undefined, { middleware: [revoke] }));
    expect(error).toMatchObject(needsSignIn);
    expect([whoRan(error.result), count("tools/call")]).toEqual([expect.stringMatching(/did not run: Sign in/), 0]);
    await enter();
    const bot = agent({ model: calling("pay"), middleware: [middleware()] });
    expect(whoRan(await bot.run("Again", { app: "ann", history: error.result.messages }))).toMatch(/ann$/);
  });

  test("a call that needs another scope asks for it, with those from before", async () => {
    const { run, enter, hooks, signIn } = world();
    await enter();
    hooks.onCall = () => refusal(403, 'error="insufficient_scope", scope="write"');
    expect(await rejection(run())).toMatchObject(needsSignIn);
    expect(queryOf(await signIn.start("ann")).scope).toBe("read write");
    hooks.onCall = () => new Response(null, { status: 403 });
    expect((await run()).status).toBe("completed");
  });

  test("signing out deletes all that is stored of the user", async () => {
    const { run, enter, signIn, storage } = world();
    await enter();
    expect(await signIn.isSignedIn("ann", SERVER)).toBe(true);
    await signIn.signOut("ann", SERVER);
    expect([...storage.keys()].filter((key) => key.startsWith("mcp/users/"))).toEqual([]);
    expect([await signIn.isSignedIn("ann", SERVER), (await rejection(run())).code]).toEqual([false, "sign-in"]);
  });

  test("of two tabs, the earlier may finish, from a path alone", async () => {
    const { signIn, begin, approve, run } = world();
    const [first] = await Promise.all([begin(), begin()]);
    await signIn.finish("ann", approve(first, "ann").replace("https://app.example.com", ""));
    expect(whoRan(await run())).toBe("ann");
  });

  test("a server with no resource metadata is its own issuer", async () => {
    const { routes, metadata, enter, run } = world();
    const serve = routes[SERVER];
    routes[SERVER] = async (init) => {
      const response = await serve(init);
      return response.status === 401 ? refusal(401, 'realm="tools"') : response;
    };
    delete routes[RESOURCE_METADATA];
    metadata.issuer = "https://tools.example.com";
    routes["https://tools.example.com/.well-known/oauth-authorization-server"] = routes[ISSUER_METADATA];
    await enter();
    expect(whoRan(await run())).toBe("ann");
  });

  test("a client registered by hand is used for its server only, and its secret is not stored", async () => {
    const client = { server: SERVER, issuer: ISSUER, id: "ours", secret: "client-password" };
    const { enter, sentTo, storage } = world({ clients: [client] });
    await enter();
    expect(sentTo(TOKEN)[0].init.headers.get("authorization")).toBe(`Basic ${btoa("ours:client-password")}`);
    expect([...storage.values()].join()).not.toContain("client-password");

    const other = world({ clients: [{ ...client, server: "https://other.example.com/mcp" }] });
    expect(queryOf(await other.begin()).client_id).toBe("registered");
    const moved = world({ clients: [{ ...client, issuer: "https://old.example.com" }] });
    expect((await rejection(moved.begin())).message).toMatch(/another authorization server than old.example.com/);
  });

  test("a metadata document is the client's id where the server takes one", async () => {
    const clientMetadataUrl = "https://app.example.com/client.json";
    const { begin, metadata } = world({ clientMetadataUrl });
    expect(queryOf(await begin()).client_id).toBe("registered");
    metadata.client_id_metadata_document_supported = true;
    expect(queryOf(await begin()).client_id).toBe(clientMetadataUrl);
  });
});

describe("start refuses", () => {
  test.each<[string, (it: any) => unknown, RegExp]>([
    ["a server with no PKCE", (it) => delete it.metadata.code_challenge_methods_supported, /PKCE with S256/],
    ["plain PKCE", (it) => Object.assign(it.metadata, { code_challenge_methods_supported: ["plain"] }), /S256/],
    [
      "another issuer's metadata",
      (it) => Object.assign(it.metadata, { issuer: "https://b.example.com" }),
      /another issuer/,
    ],
    [
      "another server's resource",
      (it) => Object.assign(it.resource, { resource: "https://b.example.com" }),
      /another server/,
    ],
    ["a server with no metadata", (it) => delete it.routes[ISSUER_METADATA], /offers no OAuth sign-in/],
    ["a server with no registration", (it) => delete it.metadata.registration_endpoint, /"clients"/],
    [
      "metadata past the limit",
      (it) => Object.assign(it.resource, { resource_name: "x".repeat(300_000) }),
      /over 262144 bytes/,
    ],
    [
      "a server that is down",
      (it) => Object.assign(it.routes, { [SERVER]: () => Promise.reject(new TypeError()) }),
      /could not be reached/,
    ],
  ])("%s", async (_, change, words) => {
    const it = world();
    change(it);
    const message = expect.stringMatching(words);
    expect(await rejection(it.begin())).toMatchObject({ code: "sign-in-failed", public: true, message });
  });

  test("a server that does not answer, after ten seconds", async () => {
    const { routes, begin } = world();
    const asked = gate();
    routes[SERVER] = () => new Promise(() => asked.open());
    vi.useFakeTimers();
    onTestFinished(() => void vi.useRealTimers());
    const failed = rejection(begin());
    await asked.opened;
    expect(await finish(failed)).toMatchObject({ retryable: true, message: expect.stringContaining("10000 ms") });
  });

  test("a new issuer, until the user signs out; tokens are refreshed at the pinned one meanwhile", async () => {
    const { enter, begin, run, resource, metadata, routes, access, requests, signIn } = world();
    await enter();
    const moved = "https://new.example.com";
    resource.authorization_servers = [moved];
    Object.assign(metadata, { issuer: moved, token_endpoint: `${moved}/token` });
    routes[`${moved}/.well-known/oauth-authorization-server`] = routes[ISSUER_METADATA];
    access.clear();
    expect(whoRan(await run())).toBe("ann");
    expect((await rejection(begin())).message).toMatch(/another authorization server than id.example.com/);
    expect(requests.filter(({ url }) => url.startsWith(moved))).toEqual([]);
    await signIn.signOut("ann", SERVER);
    await expect(begin()).resolves.toContain("code_challenge");
  });
});

describe("the callback", () => {
  const set = (name, value) => (query) => query.set(name, value);

  test.each<[string, (query: URLSearchParams) => unknown, RegExp]>([
    ["no state", (query) => query.delete("state"), /not begun by this user/],
    ["a wrong state", (query) => query.set("state", `${query.get("state")}0`), /not begun by this user/],
    ["two codes", (query) => query.append("code", "x"), /repeats a parameter/],
    ["no code", (query) => query.delete("code"), /sent no code/],
    ["another issuer", set("iss", "https://b.example.com"), /does not come from id.example.com/],
    ["no issuer, where one was promised", (query) => query.delete("iss"), /does not come from/],
    ["a denial", set("error", "access_denied"), /declined/],
    ["an error in words of its own", set("error", "<b>secret-words</b>"), /an unknown error/],
  ])("with %s is refused, and no code is sent", async (_, change, words) => {
    const { signIn, begin, approve, sentTo } = world();
    const callback = new URL(approve(await begin(), "ann"));
    change(callback.searchParams);
    const error = await rejection(signIn.finish("ann", callback));
    expect([error.code, error.message, sentTo(TOKEN)]).toEqual(["sign-in-failed", expect.stringMatching(words), []]);
    expectNoSecret(error);
  });

  test("works only for the user who began, once, and for ten minutes", async () => {
    const { signIn, begin, approve, sentTo } = world();
    const [callback, late] = [approve(await begin(), "ann"), approve(await begin(), "ann")];
    await begin("bob");
    await expect(signIn.finish("bob", callback)).rejects.toThrow(/not begun by this user/);
    const twice = await Promise.allSettled([signIn.finish("ann", callback), signIn.finish("ann", callback)]);
    expect(twice.map(({ status }) => status).sort()).toEqual(["fulfilled", "rejected"]);
    moveClock(600_001);
    await expect(signIn.finish("ann", late)).rejects.toThrow(/ten minutes/);
    expect(sentTo(TOKEN)).toHaveLength(1);
  });

  test("with a code from another sign-in fails PKCE, and the server's echo is not shown", async () => {
    const { signIn, begin, approve } = world();
    const callback = new URL(approve(await begin("ann"), "ann"));
    callback.searchParams.set("code", queryOf(approve(await begin("bob"), "bob")).code);
    const error = await rejection(signIn.finish("ann", callback));
    expect([error.message, await signIn.isSignedIn("ann", SERVER)]).toEqual([
      expect.stringMatching(/invalid_grant/),
      false,
    ]);
    expectNoSecret(error);
  });
});

describe("a refresh", () => {
  const slow = (map: Map<string, string>) => {
    const later = (work) => async (key, value) => {
      await new Promise((resolve) => setTimeout(resolve, 3));
      return work.call(map, key, value);
    };
    return { get: later(map.get), set: later(map.set), delete: later(map.delete) };
  };

  test.each<[string, (it: any) => () => any]>([
    ["one process", (it) => () => it.signIn],
    ["a process each, by a lease", (it) => () => it.newSignIn({ storage: slow(it.storage) })],
    [
      "a process each, by the host's lock",
      (it, { lock } = memoryStore()) =>
        () =>
          it.newSignIn({ lock }),
    ],
  ])("is made once for runs that are refused together in %s", async (_, processes) => {
    const it = world();
    await it.enter();
    it.access.clear();
    const token = it.routes[TOKEN];
    // The answer is held back until every run has been refused, so that all of them want a refresh at once.
    it.requests.length = 0;
    it.routes[TOKEN] = async (init) => {
      await vi.waitUntil(() => it.sentTo(SERVER).length >= 10, { timeout: 5000 });
      return token(init);
    };
    const next = processes(it);
    const results = await Promise.all(Array.from({ length: 10 }, () => it.run("ann", next())));
    expect([results.map(whoRan), it.refreshes()]).toEqual([Array(10).fill("ann"), 1]);
  });

  test("is made once, before any request, when the token's time is up", async () => {
    const { enter, run, refreshes, requests } = world();
    await enter();
    moveClock(3_600_000);
    requests.length = 0;
    await Promise.all([run(), run(), run()]);
    expect([refreshes(), requests[0].url]).toEqual([1, TOKEN]);
  });

  test("is stored although its run was stopped", async () => {
    const { enter, run, routes, access, refreshes } = world();
    await enter();
    access.clear();
    const controller = new AbortController();
    const token = routes[TOKEN];
    routes[TOKEN] = (init) => {
      controller.abort();
      init.signal.throwIfAborted();
      return token(init);
    };
    expect((await run("ann", undefined, { signal: controller.signal })).status).toBe("aborted");
    expect([whoRan(await run()), refreshes()]).toEqual(["ann", 1]);
  });

  test("goes on after a process died with the lease", async () => {
    const { enter, run, storage, access } = world();
    await enter();
    access.clear();
    const key = [...storage.keys()].find((each) => each.startsWith("mcp/users/ann/"));
    storage.set(`${key}/lock`, JSON.stringify({ owner: "gone", until: Date.now() + 100 }));
    expect(whoRan(await run())).toBe("ann");
  });

  test.each([
    [503, true],
    [429, true],
    [404, false],
  ])("that gets HTTP %i keeps the sign-in, and shows no token", async (status, retryable) => {
    const { enter, run, routes, access } = world();
    await enter();
    access.clear();
    const token = routes[TOKEN];
    routes[TOKEN] = ({ body }) => new Response(String(body), { status });
    const error = await rejection(run());
    expect(error).toMatchObject({ code: "sign-in-failed", retryable });
    expectNoSecret(error);
    routes[TOKEN] = token;
    expect(whoRan(await run())).toBe("ann");
  });

  test("that is refused asks for a new sign-in, and is not tried again", async () => {
    const { enter, run, access, refresh, refreshes, signIn } = world();
    await enter();
    access.clear();
    refresh.clear();
    for (const error of [await rejection(run()), await rejection(run())]) expect(error).toMatchObject(needsSignIn);
    expect([refreshes(), await signIn.isSignedIn("ann", SERVER)]).toEqual([1, false]);
  });

  test("that does not help is made only once", async () => {
    const { enter, run, routes, refreshes } = world();
    await enter();
    routes[SERVER] = () => refusal(401);
    expect([(await rejection(run())).code, refreshes()]).toEqual(["sign-in", 1]);
  });

  test("at a server that has forgotten the client has the next sign-in register anew", async () => {
    const { enter, begin, run, routes, access, sentTo } = world();
    await enter();
    access.clear();
    routes[TOKEN] = () => Response.json({ error: "invalid_client" }, { status: 401 });
    expect((await rejection(run())).code).toBe("sign-in");
    await begin();
    expect(sentTo(`${ISSUER}/register`)).toHaveLength(2);
  });
});

test("a token that a server or the storage echoes reaches no message and no error", async () => {
  const { enter, run, hooks, storage, newSignIn, access } = world();
  await enter();
  hooks.onCall = ({ headers }) => new Response(`bad ${headers.get("authorization")}`, { status: 500 });
  const result = await run();
  expect(whoRan(result)).toContain("[redacted]");
  expectNoSecret(result);

  access.clear();
  const set = (key, value) => (key.endsWith("/lock") ? storage.set(key, value) : Promise.reject(new Error(value)));
  const failing = newSignIn({ storage: { get: (key) => storage.get(key), delete: (key) => storage.delete(key), set } });
  const error = await rejection(run("ann", failing));
  expect(error.code).toBe("store");
  expectNoSecret(error);
});

test("wrong options are named, and a user with no id is refused", async () => {
  const good = { storage: new Map(), redirectUrl: "https://app.example.com/callback" };
  for (const [wrong, words] of [
    [{ storage: {} }, /get, set and delete/],
    [{ redirectUrl: undefined }, /"redirectUrl"/],
    [{ allow: ["localhost"] }, /origins/],
    [{ clients: [{ issuer: ISSUER, id: "a" }] }, /"server"/],
    [{ redirectUri: "" }, /Unknown key/],
  ] as any) {
    expect(() => mcpSignIn({ ...good, ...wrong })).toThrow(words);
  }
  const { run, middleware, signIn } = world();
  expect(await rejection(run(""))).toMatchObject({ code: "config", message: expect.stringContaining("user's id") });
  await expect(signIn.start(undefined as any)).rejects.toThrow(/user's id/);
  expect(() => middleware(signIn, { token: "abc" })).toThrow(/not both/);
  expect(() => mcp({ url: SERVER, auth: signIn as any })).toThrow(/"auth"/);
});
