import { existsSync, readdirSync } from "node:fs";
import { defineConfig } from "tsup";

/** Each folder of `src/` with an `index.ts` is an entry point; `core` is the package's root. */
const entry = Object.fromEntries(
  readdirSync("src")
    .filter((folder) => existsSync(`src/${folder}/index.ts`))
    .map((folder) => [folder === "core" ? "index" : folder, `src/${folder}/index.ts`]),
);

export default defineConfig((flags) => ({
  entry,
  format: "esm",
  platform: "neutral",
  target: "es2022",
  splitting: true,
  clean: flags.dts !== false,
  dts: flags.dts !== false && { compilerOptions: { ignoreDeprecations: "6.0" } },
}));
