// Installs Cloudflare's AIChatAgent in a temporary folder, and drives it as its own page does.
import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { mkdirSync } from "node:fs";
import { builtinModules } from "node:module";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { inWorkerd } from "./build.mjs";
import { costOf, leastCost } from "./page.mjs";
import { pieces, question } from "./words.mjs";

const packages = [
  ...["agents@0.33.0", "@cloudflare/ai-chat@0.12.2", "ai@7.1.5", "zod@4.6.7"],
  ...["client@2.4.0", "server@2.4.0", "sdk@1.32.2"].map((name) => `@modelcontextprotocol/${name}`),
];

export function startPeer() {
  const folder = join(tmpdir(), `isolane-bench-peer-${process.getuid?.()}`);
  mkdirSync(folder, { recursive: true });
  const flags = ["--no-audit", "--no-fund", "--ignore-scripts", "--legacy-peer-deps", "--loglevel=error"];
  execFileSync("npm", ["install", "--prefix", folder, ...flags, ...packages], { stdio: ["ignore", 2, 2] });
  const fromFolder = {
    name: "peer",
    setup: (build) =>
      build.onResolve({ filter: /^(agents|ai|@cloudflare\/ai-chat)$/ }, ({ path, kind, importer }) =>
        importer.endsWith("peer-worker.mjs") ? build.resolve(path, { kind, resolveDir: folder }) : undefined,
      ),
  };
  const options = {
    plugins: [fromFolder],
    conditions: ["workerd"],
    external: ["cloudflare:*", "node:*", ...builtinModules],
    banner: { js: 'import { createRequire } from "node:module"; const require = createRequire("/");' },
  };
  return inWorkerd("bench/turns/peer-worker.mjs", options, ["nodejs_compat"]);
}

const message = (role, text) => ({ id: crypto.randomUUID(), role, parts: [{ type: "text", text }] });

export async function measurePeer(host, turns) {
  const url = `${host.origin}/agents/chat/chat-${turns}`;
  const history = Array.from({ length: turns }, () => [
    message("user", question),
    message("assistant", pieces.join("")),
  ]);
  await (await fetch(url, { method: "POST", body: JSON.stringify(history.flat()) })).text();
  const socket = new WebSocket(url.replace("http", "ws"));
  const traffic = { sent: 0, received: 0 };
  socket.addEventListener("message", ({ data }) => {
    traffic.received += Buffer.byteLength(data);
    if (JSON.parse(data).done) socket.dispatchEvent(new Event("done"));
  });
  await once(socket, "open");

  let expected = 2 * turns;
  const turn = await leastCost(async () => {
    const stored = await (await fetch(`${url}/get-messages`)).json();
    if (stored.length !== expected) throw new Error(`The peer holds ${stored.length} messages, and not ${expected}.`);
    expected += 2;
    const body = JSON.stringify({ messages: [...stored, message("user", question)], trigger: "submit-message" });
    const frame = JSON.stringify({
      type: "cf_agent_use_chat_request",
      id: crypto.randomUUID(),
      init: { method: "POST", body },
    });
    return costOf(host, traffic, async () => {
      traffic.sent += Buffer.byteLength(frame);
      socket.send(frame);
      await once(socket, "done");
      await sleep(300);
    });
  });
  socket.close();
  return turn;
}
