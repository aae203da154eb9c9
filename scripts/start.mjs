// Serves the playground under `wrangler dev`, which bundles the page through the [build] command in wrangler.toml.
// Arguments go to wrangler: npm start -- --port 3000
import { spawn } from "node:child_process";
import { createRequire } from "node:module";
import { dirname, join } from "node:path";
import { fileURLToPath } from "node:url";

const offline = {
  WRANGLER_SEND_METRICS: "false",
  WRANGLER_SEND_ERROR_REPORTS: "false",
  WRANGLER_HIDE_BANNER: "true",
  CLOUDFLARE_CF_FETCH_ENABLED: "false",
};

const pages = { Chat: "/", Workflow: "/workflow", Staff: "/staff", Inspector: "/inspector" };

const wrangler = join(dirname(createRequire(import.meta.url).resolve("wrangler/package.json")), "bin/wrangler.js");
const child = spawn(process.execPath, [wrangler, "dev", ...process.argv.slice(2)], {
  cwd: fileURLToPath(new URL("..", import.meta.url)),
  env: { ...offline, ...process.env },
  stdio: ["inherit", "inherit", "inherit", "ipc"],
});
child.on("message", (message) => {
  const { event, ip, port } = JSON.parse(message);
  if (event !== "DEV_SERVER_READY") return;
  const origin = `http://${ip}:${port}`;
  for (const [name, path] of Object.entries(pages)) console.log(`  ${name.padEnd(10)} ${origin}${path}`);
});
for (const signal of ["SIGINT", "SIGTERM"]) process.on(signal, () => child.kill(signal));
child.on("exit", (code) => process.exit(code ?? 0));
