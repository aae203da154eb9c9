import { spawn } from "node:child_process";
import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { toNodeHandler } from "@modelcontextprotocol/node";
import { build } from "esbuild";
import { Miniflare } from "miniflare";
import { afterAll, beforeAll, expect, onTestFinished, test } from "vitest";
import { officialServer } from "../mcp/official.ts";
import { bundle, freePort, launchChromium, tempFolder } from "../support/e2e.ts";
import { compatibilityDate, findChromium, root } from "../support/setup.ts";
import { authorizationServer } from "./mcp/authorization-server.ts";

type Act = (action: string, user: string, callback?: string) => Promise<string>;

const chromium = findChromium();
const folder = tempFolder();
const http = createServer();
const official = officialServer("modern");
const SCENARIO = "test/e2e/mcp/sign-in-scenario.ts";
let origin: string;
let script: string;
let issuer: ReturnType<typeof authorizationServer>;
/** The access token that each user last showed. */
const tokens = new Map<string, any>();

async function guardedMcp(request: Request) {
  const token = await issuer.provider.AccessToken.find(request.headers.get("authorization")?.slice(7) ?? "none");
  if (token?.aud !== `${origin}/mcp` || token.scope !== "tools") {
    const challenge = `Bearer resource_metadata="${origin}/resource", scope="tools"`;
    return new Response(null, { status: 401, headers: { "www-authenticate": challenge } });
  }
  tokens.set(token.accountId, token);
  request.headers.set("authorization", `Bearer ${token.accountId}`);
  return official.handle(request);
}

beforeAll(async () => {
  const port = await freePort();
  origin = `http://127.0.0.1:${port}`;
  issuer = authorizationServer(origin);
  script = await bundle(SCENARIO, { define: { ORIGIN: `"${origin}"` } });
  writeFileSync(join(folder.path, "app.mjs"), script);
  const [toMcp, toIssuer] = [toNodeHandler({ fetch: guardedMcp }), issuer.provider.callback()];
  const files = {
    "/resource": ["application/json", JSON.stringify({ resource: `${origin}/mcp`, authorization_servers: [origin] })],
    "/page": ["text/html", '<script type="module" src="/page.js"></script>'],
    "/page.js": ["text/javascript", script],
  };
  http.on("request", (request, response) => {
    const file = files[request.url!];
    if (!file) return (request.url === "/mcp" ? toMcp : toIssuer)(request, response);
    response.writeHead(200, { "content-type": file[0], "content-security-policy": "default-src 'self'" }).end(file[1]);
  });
  await once(http.listen(port, "127.0.0.1"), "listening");
});

afterAll(() => {
  http.closeAllConnections();
  http.close();
  folder.remove();
});

const over =
  (url: string | URL): Act =>
  async (...values) =>
    (await fetch(url, { method: "POST", body: JSON.stringify(values) })).text();

const runtimes: Record<string, () => Promise<Act>> = {
  Node: async () => (await import(pathToFileURL(join(folder.path, "app.mjs")).href)).act,
  async workerd() {
    const contents = await bundle(SCENARIO, { conditions: ["workerd"], define: { ORIGIN: `"${origin}"` } });
    // A Worker's named exports must be handlers.
    const modules = [
      { type: "ESModule", path: "worker.js", contents: 'export { default } from "./app.js";' },
      { type: "ESModule", path: "app.js", contents },
    ] as const;
    const miniflare = new Miniflare({ modules: [...modules], compatibilityDate, cf: false });
    onTestFinished(() => miniflare.dispose());
    return over(await miniflare.ready);
  },
  async Deno() {
    const port = await freePort();
    // It ends when its input closes, which also holds behind the launcher script.
    const main = `import app from "./app.mjs";
      Deno.serve({ hostname: "127.0.0.1", port: ${port}, onListen: () => console.log("ready") }, app.fetch);
      await new Response(Deno.stdin.readable).text();
      Deno.exit();`;
    writeFileSync(join(folder.path, "main.mjs"), main);
    const options = { cwd: folder.path, env: { ...process.env, DENO_NO_UPDATE_CHECK: "1" } };
    const deno = spawn(join(root, "node_modules/.bin/deno"), ["run", "--allow-net=127.0.0.1", "main.mjs"], options);
    onTestFinished(() => void deno.stdin.end());
    await once(deno.stdout, "data");
    return over(`http://127.0.0.1:${port}`);
  },
  ...(chromium && {
    async Chromium(): Promise<Act> {
      const browser = await launchChromium(chromium);
      onTestFinished(() => browser.close());
      const page = await browser.newPage();
      await page.goto(`${origin}/page`);
      return (...values) => page.evaluate((given) => (globalThis as any).act(...given), values);
    },
  }),
};

test.each(Object.keys(runtimes))(
  "in %s, two users sign in, runs refresh once, and a revoked grant asks again",
  async (name) => {
    const act = await runtimes[name]();
    const [ann, bob] = [`ann in ${name}`, `bob in ${name}`];
    async function signIn(user: string) {
      expect(await act("run", user)).toBe("sign-in");
      const callback = await issuer.approve(await act("start", user), user);
      expect(await act("finish", "someone else", callback)).toBe("sign-in-failed");
      expect(await act("finish", user, callback)).toBe(`${origin}/mcp`);
      expect(await act("finish", user, callback)).toBe("sign-in-failed");
    }
    await signIn(ann);
    await signIn(bob);
    expect(await Promise.all([act("run", ann), act("run", bob)])).toEqual([ann, bob]);

    // Twice, so that the second refresh needs the rotated token from the first.
    for (let round = 0; round < 2; round++) {
      await tokens.get(ann).destroy();
      issuer.grants.length = 0;
      expect(await Promise.all(Array.from({ length: 6 }, () => act("run", ann)))).toEqual(Array(6).fill(ann));
      expect(issuer.grants).toEqual(["refresh_token"]);
    }

    await (await issuer.provider.Grant.find(tokens.get(ann).grantId)).destroy();
    await tokens.get(ann).destroy();
    expect(await act("run", bob)).toBe(bob);
    await signIn(ann);
    expect(await act("run", ann)).toBe(ann);
  },
);

test("a bundle that imports only mcp holds nothing of the sign-in or the URL policy", async () => {
  async function bytesOfSignIn(names: string) {
    const { metafile } = await build({
      stdin: { contents: `export { ${names} } from "./src/mcp/index.ts";`, resolveDir: root },
      bundle: true,
      format: "esm",
      packages: "external",
      write: false,
      metafile: true,
    });
    const inputs = Object.entries(Object.values(metafile.outputs)[0].inputs);
    return inputs.reduce(
      (sum, [path, { bytesInOutput }]) => sum + (/sign-in|url-policy/.test(path) ? bytesInOutput : 0),
      0,
    );
  }
  expect(await bytesOfSignIn("mcp")).toBe(0);
  expect(await bytesOfSignIn("mcp, mcpSignIn")).toBeGreaterThan(0);
});
