import { readdirSync, readFileSync } from "node:fs";
import { dirname, join, relative, sep } from "node:path";
import { expect, test } from "vitest";
import { root } from "../support/setup.ts";

/** An entry may import from those before it, and from the packages beside its name. */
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
  server: ["eventsource-parser"],
  "ai-sdk": [],
  "ag-ui": [],
  cloudflare: ["eventsource-parser"],
  client: ["eventsource-parser"],
  react: ["react"],
};
const order = Object.keys(layers);
const src = join(root, "src");

const imports = readdirSync(src, { recursive: true, encoding: "utf8" })
  .filter((file) => /\.tsx?$/.test(file))
  .flatMap((file) => {
    const statements = readFileSync(join(src, file), "utf8").matchAll(
      /^(?:import|export)( type)? [^;=]*?from "(.+)";|import\("(.+?)"\)/gm,
    );
    return [...statements].map(([, typeOnly, named, dynamic]) => {
      const specifier = named ?? dynamic;
      const path = specifier.startsWith(".") ? relative(src, join(src, dirname(file), specifier)) : undefined;
      return { file, from: file.split(sep)[0], to: path?.split(sep)[0], path, specifier, typeOnly: Boolean(typeOnly) };
    });
  });

test("each folder of the source is an entry of the package", () => {
  const { exports } = JSON.parse(readFileSync(join(root, "package.json"), "utf8"));
  const entries = Object.keys(exports).filter((path) => path !== "./package.json");
  expect(entries.map((path) => path.slice(2) || "core").sort()).toEqual([...order].sort());
  expect(readdirSync(src).sort()).toEqual([...order].sort());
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
  expect(packages.filter(({ from, specifier }) => !layers[from].some((name) => specifier.startsWith(name)))).toEqual(
    [],
  );
});

test("the loop knows no provider, store or way of composing", () => {
  const ofLoop = imports.filter(({ file }) => /^core.(run|tools|messages)./.test(file));
  expect(ofLoop.length).toBeGreaterThan(0);
  expect(ofLoop.filter(({ path }) => /wire|compose|store/.test(path ?? ""))).toEqual([]);
});
