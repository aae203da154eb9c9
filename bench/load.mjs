// Many conversations at once on Durable Objects in local workerd, against a bare object that streams the same answers.
// Usage: node bench/load.mjs [conversations = 500] [rounds = 3]
import { existsSync } from "node:fs";
import { request } from "node:http";
import { json } from "node:stream/consumers";
import { fileURLToPath } from "node:url";
import { build } from "esbuild";
import { createParser } from "eventsource-parser";
import { Miniflare } from "miniflare";

const [conversations = 500, rounds = 3] = process.argv.slice(2).map(Number);
if (![conversations, rounds].every((count) => Number.isInteger(count) && count >= 1) || conversations > 2000) {
  throw new Error("Usage: node bench/load.mjs [conversations, up to 2000] [rounds]");
}
const PIECES = 20;
const PIECE_MS = 50;
/** The time over which conversations begin, as they would not all within one millisecond. */
const SPREAD_MS = 20_000;
const TIMEOUT_MS = 300_000;

// One local workerd does every object's writes, alarms included. On a disk, they queue up and dominate the result.
const inMemory = !process.env.TMPDIR && existsSync("/dev/shm");
if (inMemory) process.env.TMPDIR = "/dev/shm";

// Both kinds of object wait in their first answer until all have begun, which proves that all are held at once.
const worker = `
import { agent, textOf } from "isolane";
import { durableAgent, routeAgent } from "isolane/cloudflare";

const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

async function answer(input, desk, emit) {
  let text = "";
  for (let piece = 0; piece < ${PIECES}; piece++) {
    if (piece === 1 && input.startsWith("hold")) await (await desk.fetch("http://localhost/")).text();
    if (piece > 0) await sleep(${PIECE_MS});
    text += input + "/" + piece + " ";
    emit({ type: "text", text: input + "/" + piece + " " });
  }
  return text;
}

const model = ({ app }) => ({
  id: "paced",
  generate: async ({ messages }, emit) => ({
    content: [{ type: "text", text: await answer(textOf(messages.at(-1)), app, emit) }],
  }),
});
export const Conversation = durableAgent({ agent: agent({ model }), app: ({ env }) => env.DESK });

export class Bare {
  constructor({ storage }, env) {
    this.sql = storage.sql;
    this.desk = env.DESK;
    this.sql.exec("CREATE TABLE IF NOT EXISTS messages (text TEXT)");
  }
  async fetch(request) {
    if (request.method === "GET") {
      const rows = this.sql.exec("SELECT text FROM messages").toArray();
      return Response.json({ messages: rows.map((row) => ({ content: [row] })) });
    }
    const { input } = await request.json();
    this.sql.exec("INSERT INTO messages VALUES (?)", input);
    const { readable, writable } = new TransformStream();
    const writer = writable.getWriter();
    const emit = (event) => writer.write(new TextEncoder().encode("data: " + JSON.stringify(event) + "\\n\\n"));
    answer(input, this.desk, emit).then((text) => {
      this.sql.exec("INSERT INTO messages VALUES (?)", text);
      emit({ type: "end", status: "completed" });
      writer.close();
    });
    return new Response(readable, { headers: { "content-type": "text/event-stream" } });
  }
}

export default {
  fetch(request, env) {
    const [, kind, id] = new URL(request.url).pathname.split("/");
    if (kind === "bare") return env.BARE.get(env.BARE.idFromName(id)).fetch(request);
    return routeAgent(request, env.CONVERSATION, { basePath: "/isolane", authorize: () => ({ caller: id }) });
  },
};`;

const root = fileURLToPath(new URL("..", import.meta.url));
const { outputFiles } = await build({
  stdin: { contents: worker, resolveDir: root },
  tsconfig: `${root}/tsconfig.json`,
  bundle: true,
  format: "esm",
  write: false,
});

const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));
const answerTo = (input) => Array.from({ length: PIECES }, (_, piece) => `${input}/${piece} `).join("");

/** On a connection of its own, since workerd may close an idle one just as it is used again. */
function call(url, body) {
  const options = { method: body ? "POST" : "GET", headers: { "content-type": "application/json" }, agent: false };
  return new Promise((resolve, reject) =>
    request(url, { ...options, signal: AbortSignal.timeout(TIMEOUT_MS) }, resolve)
      .on("error", reject)
      .end(body),
  );
}

async function turn(url, input) {
  const start = performance.now();
  const response = await call(`${url}/runs`, JSON.stringify({ input }));
  let first;
  let status;
  let text = "";
  const parser = createParser({
    onEvent({ data }) {
      const event = JSON.parse(data);
      if (event.type === "end") status = event.status;
      if (event.type !== "text") return;
      first ??= performance.now() - start;
      text += event.text;
    },
  });
  for await (const chunk of response.setEncoding("utf8")) parser.feed(chunk);
  if (status !== "completed" || text !== answerTo(input)) throw new Error(`${url} streamed ${status}: "${text}"`);
  return { first, whole: performance.now() - start };
}

async function checkHistory(url, inputs) {
  const { messages } = await json(await call(`${url}/messages`));
  const texts = JSON.stringify(messages.map(({ content }) => content[0].text));
  if (texts !== JSON.stringify(inputs.flatMap((input) => [input, answerTo(input)]))) {
    throw new Error(`${url} stored ${texts}`);
  }
}

/** A fresh workerd each time, so that neither kind inherits the other's objects. */
async function measure(kind) {
  let held = 0;
  let release;
  const allHeld = new Promise((resolve) => {
    release = resolve;
  });
  async function desk() {
    if (++held === conversations) release();
    await allHeld;
    return new Response("go");
  }
  const miniflare = new Miniflare({
    modules: true,
    script: outputFiles[0].text,
    compatibilityDate: "2026-04-26",
    cf: false,
    host: "127.0.0.1",
    serviceBindings: { DESK: desk },
    durableObjects: {
      CONVERSATION: { className: "Conversation", useSQLite: true },
      BARE: { className: "Bare", useSQLite: true },
    },
  });
  try {
    const base = `${await miniflare.ready}${kind}`;
    const all = Array.from({ length: conversations }, (_, at) => at);
    const inputs = (at) => [`hold-${at}`, `again-${at}`];
    const spread = (work) => Promise.all(all.map((at) => sleep((at / conversations) * SPREAD_MS).then(() => work(at))));

    const opening = await spread((at) => turn(`${base}/c${at}`, inputs(at)[0]));
    const later = await spread((at) => turn(`${base}/c${at}`, inputs(at)[1]));
    for (const at of all) await checkHistory(`${base}/c${at}`, inputs(at));
    const alone = [];
    for (const at of all.slice(0, 5)) alone.push(await turn(`${base}/c${at}`, `alone-${at}`));
    return {
      "first text, new conversation": opening.map(({ first }) => first),
      "first text, second turn": later.map(({ first }) => first),
      "whole answer, second turn": later.map(({ whole }) => whole),
      "first text, no other load": alone.map(({ first }) => first),
    };
  } finally {
    await miniflare.dispose();
  }
}

const samples = { bare: {}, isolane: {} };
for (let round = 0; round < rounds; round++) {
  for (const kind of round % 2 ? ["isolane", "bare"] : ["bare", "isolane"]) {
    for (const [name, times] of Object.entries(await measure(kind))) {
      samples[kind][name] = [...(samples[kind][name] ?? []), ...times];
    }
  }
}

const percentile = (times, share) => Math.round(times.toSorted((a, b) => a - b)[Math.ceil(times.length * share) - 1]);
const table = {};
for (const name of Object.keys(samples.bare)) {
  for (const share of samples.bare[name].length < 100 ? [0.5] : [0.5, 0.95]) {
    const [bare, isolane] = [samples.bare, samples.isolane].map((kind) => percentile(kind[name], share));
    table[`${name}, p${share * 100}`] = { "bare ms": bare, "isolane ms": isolane, "added ms": isolane - bare };
  }
}
console.log(`${conversations} conversations held at once, 2 turns each, ${rounds} round(s): none mixed or lost.`);
console.log(`Storage: ${inMemory ? "in memory" : "in the temporary folder"}.`);
console.table(table);
