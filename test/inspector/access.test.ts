import { inspector, showInspector } from "isolane/inspector";
import { afterEach, expect, test, vi } from "vitest";
import { holding, sample, visit } from "./kit.ts";

const pages = ["", "?view=totals", "?id=s", "?id=s&turn=1", "?id=s&case=1", "?id=s&entry=1"];
const watched = () => ({ read: vi.fn(holding(sample("log-v1")).read), list: vi.fn(async () => ["s"]) });
afterEach(() => vi.restoreAllMocks());

test.each([
  ["is missing", undefined, 403],
  ["gives false", () => false, 403],
  ["gives nothing", async () => {}, 403],
  ["gives a string", () => "yes", 403],
  ["gives an error", () => new Error("no"), 403],
  ["gives a 200", () => new Response("no"), 403],
  ["asks for a password", () => new Response("Sign in", { status: 401 }), 401],
  ["throws", () => Promise.reject(new Error("the secret is wrong")), 500],
])("when authorize %s, every page is closed and the store is not read", async (_, authorize, status) => {
  vi.spyOn(console, "error").mockImplementation(() => {});
  const store = watched();
  for (const query of pages) {
    const { response, markup } = await visit(store, query, { authorize });
    expect([response.status, markup]).toEqual([status, expect.not.stringMatching(/secret|Pay this/)]);
  }
  expect([store.read.mock.calls, store.list.mock.calls]).toEqual([[], []]);
});

test("authorize gets the request and env, and its caller picks the store", async () => {
  const stores = { red: holding(sample("log-v1")), blue: holding([]) };
  const inspect = inspector({
    authorize: (request, { env }: any) => ({ caller: env.teams[request.headers.get("x-user")!] }),
    store: (env, team) => env.stores[team],
  });
  const env = { stores, teams: { ann: "red", ben: "blue" } };
  const as = (user: string) => inspect(new Request("http://localhost/?id=s", { headers: { "x-user": user } }), env);

  expect([(await as("ann")).status, (await as("ben")).status]).toEqual([200, 404]);
});

test("it takes only GET and HEAD", async () => {
  const inspect = inspector({ store: watched(), authorize: () => true });
  const ask = (method: string) => inspect(new Request("http://localhost/?id=s", { method }));

  for (const method of ["POST", "PUT", "DELETE"]) expect((await ask(method)).status).toBe(405);
  expect([(await ask("HEAD")).status, await (await ask("HEAD")).text()]).toEqual([200, ""]);
});

test("no page may be cached, run a script or load anything, and each link stays at its path", async () => {
  for (const query of pages.filter((each) => !each.includes("case"))) {
    const { response, all } = await visit(watched(), query);
    const nonce = all("style")[0].getAttribute("nonce");

    expect(response.headers.get("content-security-policy")).toContain(
      `default-src 'none'; style-src 'nonce-${nonce}';`,
    );
    expect(response.headers.get("cache-control")).toBe("no-store");
    expect(all("script, link, [src], [style], [action]")).toEqual([]);
    expect(new Set(all("a").map((link) => link.getAttribute("href")[0]))).toEqual(new Set("?"));
  }
});

test("wrong options are refused by name", async () => {
  const authorize = () => true;
  expect(() => inspector({ authorize } as any)).toThrow(/"store" .* must be a store/);
  expect(() => inspector({ store: watched(), authorize: true } as any)).toThrow(/"authorize" .* must be a function/);
  expect(() => inspector({ store: watched(), authorize, maxLogs: 0 })).toThrow(/"maxLogs"/);
  await expect(showInspector(null as any, { store: watched() })).rejects.toThrow(/must be an element \(got null\)/);
});

test.each([
  ["?id=s&turn=4", 404, "This log has 3 turns."],
  ["?id=s&turn=first", 404, "This log has 3 turns."],
  ["?id=s&case=0", 404, "This log has 3 turns."],
  ["?id=s&entry=26", 404, "This log has 26 of them, from 0."],
  [`?id=${"x".repeat(513)}`, 400, "An id has at most 512 characters."],
])("a wrong address says what is wrong (%#)", async (query, status, words) => {
  const { response, texts } = await visit(watched(), query);
  expect([response.status, texts(".lead")]).toEqual([status, [words]]);
});
