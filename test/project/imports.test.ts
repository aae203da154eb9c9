import { readdirSync, readFileSync } from "node:fs";
import { dirname, join, relative, sep } from "node:path";
import { scopeOf } from "isolane/extension";
import { expect, test } from "vitest";
import { act, calling, scripted } from "../core/kit.ts";
import { root } from "../support/setup.ts";

const { exports } = JSON.parse(readFileSync(join(root, "package.json"), "utf8"));
const entries = Object.keys(exports)
  .filter((path) => path !== "./package.json")
  .map((path) => path.slice(2) || "core");

/** An entry may import from those before it, and from the packages beside its name. Unlisted ones come last. */
const layers = {
  core: ["@cfworker/json-schema"],
  extension: [],
  provider: ["eventsource-parser"],
  openai: [],
  anthropic: [],
  gemini: [],
  prices: ["@pydantic/genai-prices"],
  testing: [],
  session: [],
  mcp: ["@modelcontextprotocol/client"],
  "mcp-server": ["@modelcontextprotocol/server"],
  skills: ["yaml"],
  otel: ["@opentelemetry/api"],
  toolkit: ["minisearch"],
  definitions: ["yaml", "liquidjs"],
  workflow: [],
  server: ["eventsource-parser"],
  "ai-sdk": [],
  "ag-ui": [],
  cloudflare: ["eventsource-parser"],
  client: ["eventsource-parser"],
  react: ["react"],
  a2a: ["@a2a-js/sdk"],
};
const order = [...new Set([...Object.keys(layers), ...entries])];
const src = join(root, "src");

const sources = readdirSync(src, { recursive: true, encoding: "utf8" })
  .filter((file) => /\.tsx?$/.test(file))
  .map((file) => ({ file, text: readFileSync(join(src, file), "utf8") }));

const imports = sources.flatMap(({ file, text }) => {
  const statements = text.matchAll(/^(?:import|export)( type)? [^;=]*?from "(.+)";|import\("(.+?)"\)/gm);
  return [...statements].map(([, typeOnly, named, dynamic]) => {
    const specifier = named ?? dynamic;
    const path = specifier.startsWith(".") ? relative(src, join(src, dirname(file), specifier)) : undefined;
    return { file, from: file.split(sep)[0], to: path?.split(sep)[0], path, specifier, typeOnly: Boolean(typeOnly) };
  });
});

test("each folder of the source is an entry of the package", () => {
  expect(readdirSync(src).sort()).toEqual([...entries].sort());
});

test("an entry imports only from entries before it", () => {
  // The extensions that the root entry exports stand on `isolane/extension`, like any other.
  const local = imports.filter(({ file, to }) => to !== undefined && !file.startsWith("core/compose/"));
  expect(local.length).toBeGreaterThan(100);
  expect(local.filter(({ from, to }) => order.indexOf(to) > order.indexOf(from))).toEqual([]);
});

test("a package is imported at run time only by the entry that needs it", () => {
  const packages = imports.filter(({ to, typeOnly }) => to === undefined && !typeOnly);
  expect(packages.length).toBeGreaterThan(0);
  expect(packages.filter(({ from, specifier }) => !layers[from]?.some((name) => specifier.startsWith(name)))).toEqual(
    [],
  );
});

test("the loop knows no provider, store or way of composing", () => {
  const ofLoop = imports.filter(({ file }) => /^core.(run|tools|messages)./.test(file));
  expect(ofLoop.length).toBeGreaterThan(0);
  expect(ofLoop.filter(({ path }) => /wire|compose|store/.test(path ?? ""))).toEqual([]);
});

const forExtensions = ["core/index.ts", "extension/index.ts"];
const forAdapters = [...forExtensions, "provider/index.ts"];

test.each([
  ["core/compose", forExtensions],
  ["session/compaction", forExtensions],
  ["mcp", forExtensions],
  ["skills", forExtensions],
  ["otel", forExtensions],
  ["evals", forExtensions],
  ["openai", forAdapters],
  ["anthropic", forAdapters],
  ["gemini", forAdapters],
])("%s imports only its own files and public entries, as anyone's code could", (folder, allowed) => {
  const local = imports.filter(({ file, path }) => file.startsWith(`${folder}/`) && path !== undefined);
  expect(local.length).toBeGreaterThan(0);
  const hidden = local.filter(({ path }) => !path.startsWith(`${folder}/`) && !allowed.includes(path));
  expect(hidden.map(({ file, specifier }) => `${file}: ${specifier}`)).toEqual([]);
});

test("the only symbols are brands on plain values", () => {
  const made = sources.flatMap(({ text }) =>
    [...text.matchAll(/\bSymbol(?:\.for)?\((.*?)\)/g)].map(([, name]) => name),
  );
  const brands = ["AgentError", "agent", "handoff", "mcp", "oneContext", "pause", "skills", "toolResult"];
  expect(made.length).toBeGreaterThan(0);
  expect(made.filter((name) => !brands.some((brand) => name === `"isolane.${brand}"`))).toEqual([]);
});

test("no symbol leads from a context back to the run", async () => {
  const keys = [];
  function look(_input, ctx) {
    for (const start of [ctx, scopeOf(ctx)]) {
      for (let it = start; it && it !== Object.prototype; it = Object.getPrototypeOf(it))
        keys.push(...Reflect.ownKeys(it));
    }
  }
  await scripted([calling("look"), "done"], { tools: { look: act(look) } }).bot.run("go");
  expect(keys).toContain("runChild");
  expect(keys.filter((key) => typeof key === "symbol")).toEqual([]);
});
