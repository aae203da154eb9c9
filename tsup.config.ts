import { existsSync, readdirSync } from "node:fs";
import { defineConfig } from "tsup";

/** Each folder of `src/` with an `index.ts` is an entry point; `core` is the package's root. */
const entry = Object.fromEntries(
  readdirSync("src")
    .filter((folder) => existsSync(`src/${folder}/index.ts`))
    .map((folder) => [folder === "core" ? "index" : folder, `src/${folder}/index.ts`]),
);

/** Chunks have no side effects, so a bare import of one only costs a load, and makes users' bundlers warn. */
const withoutBareImports = {
  name: "without-bare-imports",
  renderChunk: (code: string) => ({ code: code.replace(/^import "\.\/chunk-\w+\.js";\n/gm, "") }),
};

export default defineConfig((flags) => ({
  entry,
  format: "esm",
  platform: "neutral",
  target: "es2022",
  splitting: true,
  plugins: [withoutBareImports],
  clean: flags.dts !== false,
  // `npm run typecheck` does the checking, and this build runs in every `npm ci`.
  dts: flags.dts !== false && { compilerOptions: { ignoreDeprecations: "6.0", noCheck: true } },
}));
