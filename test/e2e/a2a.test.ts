import { execFile } from "node:child_process";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import { Task } from "@a2a-js/sdk";
import { serve } from "@hono/node-server";
import { build } from "esbuild";
import { Miniflare } from "miniflare";
import type { Browser, Page } from "playwright";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { officialClient, officialServer, say } from "../a2a/official.ts";
import { bundle, freePort, launchChromium, tempFolder } from "../support/e2e.ts";
import { compatibilityDate, findChromium, root } from "../support/setup.ts";
import { play } from "./a2a/scenario.ts";

const exec = promisify(execFile);
const chromium = findChromium();
const folder = tempFolder();
let http: any;
let official: string;
let ours: string;
let miniflare: Miniflare;
let browser: Browser;
let page: Page;

beforeAll(async () => {
  const port = await freePort();
  official = `http://127.0.0.1:${port}`;
  const script = await bundle("test/e2e/a2a/scenario.ts");
  writeFileSync(join(folder.path, "deno.mjs"), `${script}\nconsole.log(await play(Deno.args[0]));`);
  const { handle } = officialServer(
    ({ message, status }) => {
      const { text } = message.parts[0];
      return text === "go" ? status("INPUT_REQUIRED", "Which city?") : status("COMPLETED", `Sun in ${text}`);
    },
    { url: official },
  );
  const files = {
    "/page": ["text/html", '<script type="module" src="/page.js"></script>'],
    "/page.js": ["text/javascript", script],
  };
  function fetch(request: Request) {
    const [type, text] = files[new URL(request.url).pathname] ?? [];
    const headers = { "content-type": type, "content-security-policy": "script-src 'self'" };
    return text ? new Response(text, { headers }) : handle(request);
  }
  http = serve({ fetch, port, hostname: "127.0.0.1", overrideGlobalObjects: false });

  const contents = await bundle("test/e2e/a2a/worker.ts", { conditions: ["workerd"] });
  miniflare = new Miniflare({ modules: [{ type: "ESModule", path: "w.js", contents }], compatibilityDate, cf: false });
  ours = (await miniflare.ready).origin;
  if (!chromium) return;
  browser = await launchChromium(chromium);
  page = await browser.newPage();
  await page.goto(`${official}/page`);
});

afterAll(async () => {
  await Promise.all([browser?.close(), miniflare?.dispose()]);
  http.closeAllConnections();
  http.close();
  folder.remove();
});

const runtimes: Record<string, (url?: string) => Promise<unknown>> = {
  Node: play,
  workerd: async (url = "") => (await fetch(`${ours}/play`, { method: "POST", body: url })).text(),
  async Deno(url) {
    const args = ["run", "--allow-net=127.0.0.1", "deno.mjs", ...(url ? [url] : [])];
    const options = { cwd: folder.path, env: { ...process.env, DENO_NO_UPDATE_CHECK: "1" } };
    return (await exec(join(root, "node_modules/.bin/deno"), args, options)).stdout.trim();
  },
  ...(chromium && { Chromium: (url) => page.evaluate((given) => (globalThis as any).play(given), url) }),
};

describe.each(Object.entries(runtimes))("in %s", (_, run) => {
  test("our client answers a question of the official server", async () => {
    expect(await run(official)).toBe("Sun in Oslo");
  });

  test("our server runs an approved call of an agent that a template defines", async () => {
    expect(await run()).toBe("For <ANN>: refunded");
  });
});

describe("our server in workerd", () => {
  const json = (task): any => Task.toJSON(task);

  test("lets the official client approve a call, and send bytes", async () => {
    const client = await officialClient(fetch, "ann", ours);
    const { id: taskId } = json(await client.sendMessage(say("go")));
    const done = await client.sendMessage(say([{ data: { answers: [{ callId: "c1", approved: true }] } }], { taskId }));
    expect(json(done).artifacts[0].parts).toEqual([{ text: "For ANN: refunded" }]);
    const seen = await client.sendMessage(say([{ text: "Look" }, { raw: "AQID", mediaType: "image/png" }]));
    expect(json(seen).artifacts[0].parts).toEqual([{ text: "data:image/png;base64,AQID" }]);
  });

  test("lets the official client cancel the task that it streams, and one that waits", async () => {
    const client = await officialClient(fetch, "ann", ours);
    const cancel = async (id) => json(await client.cancelTask({ id, tenant: "", metadata: {} })).status.state;
    const states = [];
    for await (const { payload } of client.sendMessageStream(say("hang"))) {
      if (payload.$case === "statusUpdate") states.push(json(payload.value).status.state);
      else if (payload.$case === "artifactUpdate" && states.length === 0)
        states.push(await cancel(payload.value.taskId));
    }
    states.push(await cancel(json(await client.sendMessage(say("go"))).id));
    expect(states).toEqual(Array(3).fill("TASK_STATE_CANCELED"));
  });

  test.skipIf(!chromium)("answers a page of another origin", async () => {
    expect(await runtimes.Chromium(ours)).toBe("For <ANN>: refunded");
  });
});

test("without liquidjs a definition works, until it is given variables", async () => {
  const contents = `
    import { agentFrom } from "./src/definitions/index.ts";
    const models = { echo: { id: "echo", generate: async ({ instructions }) => ({ content: instructions }) } };
    for (const variables of [undefined, {}]) {
      const run = agentFrom("---\\n---\\n{{ a }}", { models, variables }).run("Hi");
      console.log(await run.then(({ text }) => text, ({ message }) => message));
    }`;
  const outfile = join(folder.path, "plain.mjs");
  await build({ stdin: { contents, resolveDir: root }, bundle: true, format: "esm", external: ["liquidjs"], outfile });
  expect((await exec(process.execPath, [outfile])).stdout).toMatch(/^\{\{ a \}\}\n.*needs the package "liquidjs"/);
});
