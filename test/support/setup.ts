import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";
import { fileURLToPath } from "node:url";

export const root = fileURLToPath(new URL("../..", import.meta.url));

/** Tests import `isolane` as users do. These aliases send them to the source, so that they need no build. */
export const sourceAliases = [
  { find: /^isolane$/, replacement: join(root, "src/core/index.ts") },
  { find: /^isolane\/(.+)$/, replacement: join(root, "src/$1/index.ts") },
];

/** Keeps wrangler and Miniflare off the network. */
export const offline = {
  WRANGLER_SEND_METRICS: "false",
  WRANGLER_SEND_ERROR_REPORTS: "false",
  WRANGLER_HIDE_BANNER: "true",
  CLOUDFLARE_CF_FETCH_ENABLED: "false",
};

export const compatibilityDate = "2026-04-26";

export const chromiumFlags = [
  "--disable-background-networking",
  "--disable-component-update",
  "--disable-sync",
  "--no-first-run",
  "--disable-quic",
  "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost",
];

/** Passes `found` through. If it is missing, says so loudly, or throws where nothing may be skipped. */
export function needs<T>(what: string, found: T | undefined | false): T | undefined {
  if (found) return found;
  if (process.env.ISOLANE_NO_SKIP) throw new Error(`${what} is missing, and ISOLANE_NO_SKIP forbids skipping.`);
  process.stderr.write(`\nSKIPPED: the tests that need ${what}.\n\n`);
  return undefined;
}

export function findChromium() {
  const names = ["google-chrome", "chromium", "chromium-browser", "microsoft-edge"];
  const onPath = (process.env.PATH ?? "").split(delimiter).flatMap((dir) => names.map((name) => join(dir, name)));
  return needs("Chromium (on PATH, or in CHROMIUM)", process.env.CHROMIUM ?? onPath.find(existsSync));
}

/** A path in the folder of recordings and tools that may lie beside the repository. */
export function findShared(path: string) {
  const full = join(root, "../shared", path);
  if (existsSync(full)) return full;
  process.stderr.write(`\nSKIPPED: the tests that need ../shared/${path}.\n\n`);
  return undefined;
}

/** Suites that kill a process at every write. They need no server, and run with the end-to-end tests only to save time. */
export const slowSuites = ["test/*/crash.test.ts", "test/session/children.test.ts"];
