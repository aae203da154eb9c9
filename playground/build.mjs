// Bundles the page into public/dist. wrangler runs this before `dev` and `deploy`.
import { fileURLToPath } from "node:url";
import { build } from "esbuild";

const here = (path) => fileURLToPath(new URL(path, import.meta.url));

await build({
  entryPoints: {
    main: here("page/main.tsx"),
    staff: here("page/staff/main.tsx"),
    workflow: here("page/workflow/main.tsx"),
    style: here("page/styles/index.css"),
  },
  outdir: here("public/dist"),
  bundle: true,
  // The agent and its adapters load only for those who run it in the browser.
  splitting: true,
  format: "esm",
  target: "es2022",
  minify: true,
});
