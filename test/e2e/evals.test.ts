import { execFile } from "node:child_process";
import { mkdirSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import axe from "axe-core";
import { evaluate, toHtml } from "isolane/evals";
import { Miniflare } from "miniflare";
import { afterAll, describe, expect, onTestFinished, test } from "vitest";
import { replying } from "../evals/kit.ts";
import { bundle, launchChromium, tempFolder } from "../support/e2e.ts";
import { compatibilityDate, findChromium, root } from "../support/setup.ts";
import { sampleReports } from "./evals/sample.ts";

const chromium = findChromium();
const folder = tempFolder();
afterAll(folder.remove);

function run(tool: string, args: string[], cwd: string, env = {}) {
  const own = { NO_COLOR: "1", DENO_NO_UPDATE_CHECK: "1", OPENAI_API_KEY: "", UPDATE_BASELINE: "", ...env };
  return new Promise<{ code: unknown; output: string }>((resolve) => {
    execFile(join(root, "node_modules/.bin", tool), args, { cwd, env: { ...process.env, ...own } }, (error, out, err) =>
      resolve({ code: error?.code ?? 0, output: out + err }),
    );
  });
}

function blocksOf(page: string, language = "ts") {
  const blocks = readFileSync(join(root, "docs", page), "utf8").matchAll(/^```(\w+)\n(.*?)^```/gms);
  return [...blocks].filter(([, kind]) => kind === language).map(([, , code]) => code);
}

/** A user's project with vitest, in which the global `fetch` is a fake provider. */
function project(name: string) {
  const path = join(folder.path, name);
  mkdirSync(join(path, "evals"), { recursive: true });
  symlinkSync(join(root, "node_modules"), join(path, "node_modules"));
  const write = (file: string, text: string) => writeFileSync(join(path, file), text);
  write("setup.ts", readFileSync(join(root, "test/e2e/evals/provider.ts"), "utf8"));
  write(
    "vitest.config.mjs",
    `import { sourceAliases } from ${JSON.stringify(join(root, "test/support/setup.ts"))};
    export default { cacheDir: ".cache", resolve: { alias: sourceAliases }, test: { setupFiles: "setup.ts" } };`,
  );
  const vitest = (env?: object) => run("vitest", ["run", "--maxWorkers=1", "--reporter=verbose"], path, env);
  return { write, vitest, read: (file: string) => readFileSync(join(path, file), "utf8") };
}

test("the recipe for CI records, replays with no key, and fails for a worse agent", { timeout: 400_000 }, async () => {
  const { write, read, vitest } = project("ci");
  const recipe = blocksOf("evals.md").find((code) => code.startsWith("// evals/assistant.test.ts"))!;
  const cases = Array.from({ length: 12 }, (_, n) => ({ input: `What is twice ${n}?`, expected: `is ${2 * n}.` }));
  const key = { OPENAI_API_KEY: "sk-0123456789abcdef" };
  const ended = (code: number, pattern: RegExp) => ({ code, output: expect.stringMatching(pattern) });
  write("evals/assistant.test.ts", recipe);
  write("evals/cases.json", `\uFEFF${JSON.stringify(cases)}`);

  expect(await vitest({ ...key, UPDATE_BASELINE: "1" })).toEqual(ended(0, /correct +1\.00.*paid for 12\b/s));
  expect(read("evals/recording.json") + read("evals/baseline.json")).not.toContain(key.OPENAI_API_KEY);
  expect(await vitest()).toEqual(ended(0, /No case changed.*paid for 0\b/s));

  write("evals/cases.json", JSON.stringify([...cases, { input: "What is twice 50?", expected: "100" }]));
  expect(await vitest(key)).toEqual(ended(1, /The cases differ.*paid for 1\b/s));

  write("evals/cases.json", JSON.stringify(cases));
  write("evals/assistant.test.ts", recipe.replace("Answer briefly.", "Guess."));
  expect(await vitest()).toEqual(ended(1, /12 failures.*No recorded exchange matches/s));
  expect(await vitest(key)).toEqual(ended(1, /correct +1\.00 +0\.00 .* worse/));
  expect(read("evals/report.html")).toContain("Against the baseline");
});

test("the guides' tests pass, and the first evaluation prints the table that is shown", async () => {
  const { write, vitest } = project("guides");
  const tests = blocksOf("testing.md").filter((code) => code.includes('from "vitest"'));
  for (const [index, code] of tests.entries()) write(`${index}.test.ts`, code);
  const first = blocksOf("evals.md")[0].replace("declare const apiKey: string", 'const apiKey = "test"');
  write("first.test.ts", `${first}\nimport { test } from "vitest";\ntest("it ran", () => {});`);
  const { code, output } = await vitest();
  expect(output).toContain(blocksOf("evals.md", "text")[0]);
  expect([code, output]).toEqual([0, expect.stringMatching(/Tests +5 passed/)]);
});

describe("an evaluation gives the same reports as in Node", () => {
  const script = async () =>
    (await bundle("test/e2e/evals/sample.ts", { globalName: "sample", format: "iife" })) as string;

  test("in workerd", async () => {
    const worker = `${await script()}\nexport default { fetch: async () => Response.json(await sample.sampleReports()) };`;
    const miniflare = new Miniflare({ modules: true, script: worker, compatibilityDate, cf: false });
    onTestFinished(() => miniflare.dispose());
    expect(await (await miniflare.dispatchFetch("http://localhost/")).json()).toEqual(await sampleReports());
  });

  test("in Deno, with no permission", async () => {
    writeFileSync(
      join(folder.path, "deno.js"),
      `${await script()}\nconsole.log(JSON.stringify(await sample.sampleReports()));`,
    );
    const { output } = await run("deno", ["run", "--no-lock", "deno.js"], folder.path);
    expect(JSON.parse(output)).toEqual(await sampleReports());
  });

  test.skipIf(!chromium)("in a page", async () => {
    const page = await open("<!doctype html>");
    await page.addScriptTag({ content: await script() });
    expect(await page.evaluate("sample.sampleReports()")).toEqual(await sampleReports());
  });
});

async function open(html: string) {
  const file = join(folder.path, "page.html");
  writeFileSync(file, html);
  const browser = await launchChromium(chromium!);
  onTestFinished(() => browser.close());
  const page = await browser.newPage({ viewport: { width: 1100, height: 900 } });
  await page.goto(pathToFileURL(file).href);
  return page;
}

describe.skipIf(!chromium)("the HTML report", () => {
  test("is accessible in light and dark, fits a phone, and links to each changed case", async () => {
    const { before, after } = await sampleReports();
    const page = await open(toHtml(after, { title: "Support agent", baseline: before }));
    await page.getByRole("region", { name: "Changed cases" }).getByRole("link").first().click();
    expect(await page.getByRole("heading", { name: "Baseline run 1" }).count()).toBe(1);
    await page.evaluate(axe.source);
    for (const colorScheme of ["light", "dark"] as const) {
      await page.emulateMedia({ colorScheme });
      const shots = process.env.SCREENSHOTS;
      if (shots)
        await page.screenshot({
          path: join(shots, `evals-${colorScheme}.png`),
          fullPage: true,
          clip: { x: 0, y: 0, width: 1100, height: 960 },
        });
      expect(await page.evaluate("axe.run().then(({ violations }) => violations)")).toEqual([]);
    }
    await page.setViewportSize({ width: 360, height: 700 });
    expect(await page.evaluate("document.documentElement.scrollWidth")).toBe(360);
  });

  test("shows what users, models and scorers wrote as text", async () => {
    const text = `</dd></title><img src=x onerror="document.title='ran'"><script>document.title='ran'</script>&amp;`;
    const bot = replying((said) => (said === "fail" ? new Error(text) : text));
    const scorers = { [text]: () => ({ score: 0, reason: text }) };
    const report = await evaluate(bot, [{ name: text, input: text, expected: text }, { input: "fail" }], { scorers });
    const page = await open(toHtml(report, { title: text, baseline: report }));
    expect([await page.title(), await page.locator("img, script").count()]).toEqual([text, 0]);
    expect(await page.locator("#case-1 dd").allTextContents()).toEqual([text, text, text, `0.00 ${text}`]);
  });
});
