// Every request here goes to a mock, so no address below is ever contacted.
import { mcp, publicFetch } from "isolane/mcp";
import { describe, expect, test, vi } from "vitest";
import { rejection } from "../core/kit.ts";
import { ISSUER, ISSUER_METADATA, RESOURCE_METADATA, refusal, SERVER, TOKEN, world } from "./sign-in-world.ts";
import { callThrough, failureOf, roughServer } from "./support.ts";

const mock = () => vi.fn(async (_url: string, _init: RequestInit) => new Response("ok"));
const redirect = (location: string) => () => new Response(null, { status: 307, headers: { location } });

test.each([
  "http://tools.example.com/mcp",
  "file:///mcp",
  "javascript:void(0)",
  "tools.example.com/mcp",
  "https://user:word@tools.example.com/",
  "https://localhost/",
  "https://LOCALHOST./",
  "https://ｌｏｃａｌｈｏｓｔ/",
  "https://app.localhost/",
  "https://intranet/",
  "https://printer.local/",
  "https://db.internal./",
  "https://router.home.arpa/",
  "https://api.default.svc/",
  "https://127.0.0.1/",
  "https://127.1/",
  "https://2130706433/",
  "https://0x7f.0.0.1/",
  "https://0177.0.0.1./",
  "https://192.0.2.1/",
  "https://[::1]/",
  "https://[::ffff:127.0.0.1]/",
  "https://localhost\\@tools.example.com/",
])("%s is refused, and nothing is sent", async (url) => {
  const fetch = mock();
  expect(await rejection(publicFetch({ fetch })(url))).toMatchObject({ code: "url-policy", public: true });
  expect(fetch).not.toHaveBeenCalled();
});

test.each(["https://tools.example.com/mcp?a=1", "https://1.example.com:8443/", "https://localhost.example.com/"])(
  "%s is sent, and follows no redirect",
  async (url) => {
    const fetch = mock();
    await publicFetch({ fetch })(url, { method: "POST", redirect: "follow" });
    expect(fetch.mock.calls).toEqual([[url, { method: "POST", redirect: "manual" }]]);
  },
);

test("an allowed origin passes, with that port only", async () => {
  const send = publicFetch({ fetch: mock(), allow: ["http://localhost:3000/"] });
  expect((await send("http://localhost:3000/mcp")).ok).toBe(true);
  await expect(send("http://localhost:3001/mcp")).rejects.toThrow(/not HTTPS/);
});

describe("mcp() under the policy", () => {
  test("names the host and not the path", async () => {
    const fetch = mock();
    const error = await failureOf(mcp({ url: "https://db.internal/key-123", fetch: publicFetch({ fetch }) }));
    expect(error).toMatchObject({ code: "url-policy", retryable: false });
    expect(error.message).toMatch(/^https:\/\/db.internal is not allowed: it is a local or private name/);
    expect(fetch).not.toHaveBeenCalled();
  });

  test("follows a redirect within the origin, and no other", async () => {
    const { options } = roughServer({ "tools/call": () => ({ content: [] }) });
    const through = (location: string) => {
      const fetch = vi.fn(async (url, init) => (url === SERVER ? redirect(location)() : options.fetch(url, init)));
      return { fetch, middleware: mcp({ url: SERVER, fetch: publicFetch({ fetch }) }) };
    };
    expect(await callThrough(through("/v2").middleware, "pay")).toMatchObject([{ status: "ok" }]);
    const { fetch, middleware } = through("https://db.internal/");
    expect((await failureOf(middleware)).message).toMatch(/redirects elsewhere/);
    expect(new Set(fetch.mock.calls.map(([url]) => url))).toEqual(new Set([SERVER]));
  });
});

describe("a sign-in", () => {
  const inside = "https://db.internal/x";
  const field =
    (name: string, value = inside) =>
    (it) =>
      Object.assign(it.metadata, { [name]: value });
  const route = (url: string, answer) => (it) => Object.assign(it.routes, { [url]: answer });

  test.each<[string, (it: any) => unknown, string]>([
    ["the challenge's metadata", route(SERVER, () => refusal(401, `resource_metadata="${inside}"`)), "url-policy"],
    ["the issuer", (it) => Object.assign(it.resource, { authorization_servers: [inside] }), "url-policy"],
    ["the registration endpoint", field("registration_endpoint"), "url-policy"],
    ["the token endpoint", field("token_endpoint"), "url-policy"],
    ["the page for the user", field("authorization_endpoint"), "url-policy"],
    ["a redirect of the resource metadata", route(RESOURCE_METADATA, redirect(inside)), "sign-in-failed"],
    ["a redirect of the issuer's metadata", route(ISSUER_METADATA, redirect(inside)), "sign-in-failed"],
    ["a redirect of the registration", route(`${ISSUER}/register`, redirect(inside)), "sign-in-failed"],
    ["a redirect of the token request", route(TOKEN, redirect(inside)), "sign-in-failed"],
  ])("is not led to a private name by %s", async (_, change, code) => {
    const it = world();
    change(it);
    expect((await rejection(it.enter())).code).toBe(code);
    expect(it.requests.filter(({ url, init }) => url.includes("internal") || init.redirect !== "manual")).toEqual([]);
  });

  test("holds the MCP server's own address to the policy, in a run too", async () => {
    const { signIn, middleware, requests } = world();
    expect((await rejection(signIn.start("ann", { server: inside }))).code).toBe("url-policy");
    expect((await failureOf(middleware(signIn, { url: inside, auth: () => signIn.auth("ann") }))).code).toBe(
      "url-policy",
    );
    expect(requests).toEqual([]);
  });
});
