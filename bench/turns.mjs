// Checks that a turn costs what it adds, at any age of the conversation. docs/benchmarks.md has the method.
import { execFileSync, spawnSync } from "node:child_process";
import { mkdirSync } from "node:fs";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { parseArgs } from "node:util";
import { publish, table } from "./lib/report.mjs";
import { fail } from "./lib/setup.mjs";
import { forNode, inWorkerd, scratch } from "./turns/build.mjs";
import { measureAge } from "./turns/page.mjs";
import { measurePeer, startPeer } from "./turns/peer.mjs";

const AGES = [10, 1000, 10_000];
/** The cache of logs, and the buffers of ended runs' events. */
const MEMORY_BOUND = 24_000_000 + 4_000_000;
/** What a first read may take beside the log: heads, the ends of scans, and the page's second request. */
const FIRST_READ_SLACK = 20;

// Node 20 has WebSocket only behind a flag.
if (!globalThis.WebSocket) {
  const again = spawnSync(process.execPath, ["--experimental-websocket", ...process.argv.slice(1)], {
    stdio: "inherit",
  });
  process.exit(again.status ?? 1);
}

const { values: flags } = parseArgs({ options: { only: { type: "string" }, write: { type: "boolean" } } });
const parts = { counts, peer, process: inProcess };
const wanted = flags.only?.split(",") ?? Object.keys(parts);
if (wanted.some((name) => !Object.hasOwn(parts, name))) fail(`--only takes: ${Object.keys(parts).join(", ")}.`);

const misses = [];
const check = (holds, miss) => holds || misses.push(miss);
const number = (value) => value?.toLocaleString("en-US") ?? "";
const { chat, postgresHost, startPostgres } = await import(pathToFileURL(await forNode("bench/turns/in-node.mjs")));

async function workerdHost(path) {
  const worker = await inWorkerd("bench/turns/worker.mjs");
  const url = `${worker.origin}/${path}`;
  const seed = async (id, turns) => (await fetch(`${url}/${id}/seed/${turns}`)).json();
  return { ...worker, url, fetch, seed, hasSocket: path === "object" };
}

async function atAges(host, ages, measure = (turns) => measureAge(chat, host, turns)) {
  const measured = [];
  try {
    for (const turns of ages) measured.push(await measure(turns));
  } finally {
    await host.stop();
  }
  return measured;
}

function checkAges(name, measured) {
  const spread = (pick) => Math.max(...measured.map(pick)) / Math.min(...measured.map(pick));
  check(spread(({ poll }) => poll.read) === 1, `${name}: an idle poll's rows change with age`);
  check(spread(({ turn }) => turn.read) === 1, `${name}: a turn's rows change with age`);
  check(spread(({ turn }) => turn.received) <= 1.1, `${name}: a turn's bytes differ by over 10%`);
  check(spread(({ opening }) => opening.received) <= 1.1, `${name}: the bytes of opening differ by over 10%`);
  for (const { turns, entries, first, idle } of measured) {
    const once = first.read >= entries && first.read <= entries + FIRST_READ_SLACK;
    check(once, `${name}: the first read at ${turns} turns took ${first.read} rows for ${entries} entries`);
    check(
      !idle || idle.requests + idle.read === 0,
      `${name}: an idle tab on the WebSocket is not free at ${turns} turns`,
    );
  }
}

async function counts() {
  const hosts = { "Durable Object": await atAges(await workerdHost("object"), AGES) };
  hosts.D1 = await atAges(await workerdHost("d1"), AGES);
  const database = await startPostgres();
  check(database, "PostgreSQL is not installed, and was not measured");
  if (database) hosts.PostgreSQL = await atAges(postgresHost(database.url), AGES).finally(database.stop);
  const rows = Object.entries(hosts).flatMap(([name, measured]) => {
    checkAges(name, measured);
    return measured.map(({ turns, entries, first, poll, turn, opening, idle }) => [
      name,
      ...[turns, entries, first.read, poll.read, turn.read, turn.received, opening.received].map(number),
      idle ? `${idle.requests}, ${idle.read}` : "",
    ]);
  });
  const head = [
    "host",
    "turns",
    "entries",
    "rows: first read",
    "rows: idle poll",
    "rows: turn",
    "bytes: turn",
    "bytes: opening",
  ];
  publish("turns", table([...head, "idle socket: requests, rows"], rows), flags.write);
}

async function peer() {
  const ages = AGES.slice(0, 2);
  const ours = await atAges(await workerdHost("object"), ages);
  const host = await startPeer();
  const theirs = await atAges(host, ages, (turns) => measurePeer(host, turns));
  const row = (name, turns, { read, written, sent, received }) => [
    name,
    ...[turns, read, written, sent, received].map(number),
  ];
  const rows = ours.flatMap(({ turns, turn, alarm }, at) => [
    row("isolane", turns, { ...turn, read: turn.read + alarm.read, written: turn.written + alarm.written }),
    row("AIChatAgent", turns, theirs[at]),
  ]);
  publish(
    "turns-peer",
    table(["one turn", "turns", "rows read", "rows written", "bytes up", "bytes down"], rows),
    flags.write,
  );
}

async function inProcess() {
  const node = (...args) => JSON.parse(execFileSync(process.execPath, args, { stdio: ["ignore", "pipe", 2] }));
  const script = await forNode("bench/turns/process.mjs");
  const [young, old] = node(script, "cpu");
  const [few, many] = node("--expose-gc", script, "memory");
  check(many - few <= MEMORY_BOUND, `20,000 finished conversations hold ${many - few} bytes more than 200`);
  const folder = join(scratch, "photos");
  mkdirSync(folder);
  const photos = node("--max-heap-size=128", await forNode("test/e2e/stores/photos.ts"), folder);
  const fits = photos.messages === 200 && photos.left.length === 0;
  check(fits, "100 photos could not be read and deleted");
  const rows = [
    [
      "heap after 20,000 conversations, above that after 200",
      `${MEMORY_BOUND / 1e6} MB`,
      `${((many - few) / 1e6).toFixed(1)} MB`,
    ],
    ["100 turns with a 4 MiB photo each, read and deleted", "a 128 MB heap", fits ? "fits" : "fails"],
    ["CPU of a turn at 10,000 turns, over one at 10", "aim: 2", `${(old / young).toFixed(1)} (${old.toFixed(1)} ms)`],
  ];
  publish("turns-process", table(["in Node", "limit", "measured"], rows), flags.write);
}

for (const name of wanted) await parts[name]();
if (misses.length > 0) fail(`\nMissed:\n${misses.map((miss) => `- ${miss}`).join("\n")}`);
