import { execFile } from "node:child_process";
import { writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { promisify } from "node:util";
import { build } from "esbuild";
import { Miniflare } from "miniflare";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { launchChromium, tempFolder } from "../support/e2e.ts";
import { compatibilityDate, findChromium, root } from "../support/setup.ts";
import { cases } from "./guarantees.ts";

const chromium = findChromium();
const folder = tempFolder();
const suiteFile = join(folder.path, "suite.mjs");
let suite: string;
let inputs: string[];
let origin: string;
let dropped: Promise<unknown>;

const server = createServer(async (request, response) => {
  if (request.url === "/v1/chat/completions") {
    dropped = new Promise((resolve) => response.on("close", resolve));
    response.writeHead(200, { "content-type": "text/event-stream" });
    response.write(`data: ${JSON.stringify({ choices: [{ index: 0, delta: { content: "so far" } }] })}\n\n`);
  } else if (request.url === "/closed") {
    await dropped;
    response.end("closed");
  } else if (request.url === "/suite.mjs") {
    response.writeHead(200, { "content-type": "text/javascript" }).end(suite);
  } else {
    response.writeHead(200, { "content-type": "text/html", "content-security-policy": "script-src 'self'" }).end();
  }
});

beforeAll(async () => {
  // With no tsconfig paths, "isolane" resolves through the package's own exports, to dist/.
  const { outputFiles, metafile } = await build({
    absWorkingDir: root,
    entryPoints: ["test/runtimes/guarantees.ts"],
    tsconfigRaw: {},
    bundle: true,
    format: "esm",
    metafile: true,
    logLevel: "error",
    write: false,
  });
  [suite, inputs] = [outputFiles[0].text, Object.keys(metafile.inputs)];
  writeFileSync(suiteFile, suite);
  await new Promise((listening) => server.listen(0, "127.0.0.1", listening));
  origin = `http://127.0.0.1:${server.address().port}`;
});

afterAll(() => {
  server.closeAllConnections();
  server.close();
  folder.remove();
});

test("the suite is bundled from the built package", () => {
  expect(inputs).toContain("dist/index.js");
  expect(inputs.filter((path) => path.startsWith("src/"))).toEqual([]);
});

function guarantees(run: (name: string) => Promise<string>) {
  test.each(Object.keys(cases))("%s", async (name) => expect((await run(name)).trim()).toBe("passed"));
}

/** The process must also exit by itself, which it would not with a timer or a connection left. */
function inProcess(command: string, flags: string[]) {
  return async (name) => {
    const main = join(folder.path, "main.mjs");
    const call = `runCase(${JSON.stringify(name)}, "${origin}")`;
    writeFileSync(main, `import { runCase } from "${pathToFileURL(suiteFile)}"; console.log(await ${call});`);
    const env = { ...process.env, DENO_NO_UPDATE_CHECK: "1", NO_PROXY: "127.0.0.1" };
    return (await promisify(execFile)(command, [...flags, main], { cwd: folder.path, env, timeout: 25_000 })).stdout;
  };
}

describe("Node, with code generation banned", () =>
  guarantees(inProcess(process.execPath, ["--disallow-code-generation-from-strings"])));

describe("Deno", () =>
  guarantees(inProcess(join(root, "node_modules/.bin/deno"), ["run", "--no-lock", "--allow-net=127.0.0.1"])));

const worker = `
  import { outcomeOf, runCase, serve } from "./suite.mjs";
  export default {
    async fetch(request) {
      const { name, origin, user } = await request.json();
      if (name) return new Response(await runCase(name, origin));
      if (user) return new Response(await outcomeOf(serve(user)));
      return new Response([typeof process, typeof Buffer, await outcomeOf((async () => new Function(""))())].join(" "));
    },
  };`;

describe.each([compatibilityDate, "2024-01-01"])("workerd as of %s, without Node compatibility", (date) => {
  let miniflare: Miniflare;
  const ask = async (body) =>
    (await miniflare.dispatchFetch("http://localhost/", { method: "POST", body: JSON.stringify(body) })).text();

  beforeAll(async () => {
    const modules = Object.entries({ "worker.mjs": worker, "suite.mjs": suite }).map(([path, contents]) => ({
      type: "ESModule",
      path,
      contents,
    }));
    miniflare = new Miniflare({ modules, compatibilityDate: date, cf: false });
    await miniflare.ready;
  }, 60_000);
  afterAll(() => miniflare?.dispose());

  test("has no process, Buffer or code generation", async () =>
    expect(await ask({})).toMatch(/^undefined undefined EvalError/));

  guarantees((name) => ask({ name, origin }));

  test("an agent made at module scope serves requests in turn and at once", async () => {
    const inTurn = [await ask({ user: "a" }), await ask({ user: "b" })];
    const atOnce = await Promise.all([..."cdefgh"].map((user) => ask({ user })));
    expect([...inTurn, ...atOnce]).toEqual(Array(8).fill("passed"));
  });
});

describe.skipIf(!chromium)("Chromium", () => {
  let browser;
  let page;

  beforeAll(async () => {
    browser = await launchChromium(chromium);
    page = await browser.newPage();
    await page.goto(origin);
  }, 60_000);
  afterAll(() => browser?.close());

  guarantees((name) =>
    page.evaluate(`import("/suite.mjs").then((suite) => suite.runCase(${JSON.stringify(name)}, "${origin}"))`),
  );
});
