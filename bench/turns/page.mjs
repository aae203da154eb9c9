// What a page's requests cost a host, in rows and in bytes.
import { setTimeout as sleep } from "node:timers/promises";
import { question } from "./words.mjs";

const WINDOW = 20;
/** An alarm that a run has left set on a Durable Object comes within this time. */
const ALARM_MS = 6500;

/** What `work` adds to the host's counts, and to `traffic`. */
export async function costOf(host, traffic, work) {
  const totals = async () => ({ ...(await host.counts()), ...traffic });
  const before = await totals();
  await work();
  const after = await totals();
  return Object.fromEntries(Object.keys(after).map((key) => [key, after[key] - before[key]]));
}

/** The least of each count over five tries, since a slow turn also pays for polls. */
export async function leastCost(measure) {
  const costs = [];
  while (costs.length < 5) costs.push(await measure());
  return Object.fromEntries(Object.keys(costs[0]).map((key) => [key, Math.min(...costs.map((cost) => cost[key]))]));
}

/** A `fetch` that counts the bytes of bodies. `quiet` resolves once no request has been open for a moment. */
function meter(host) {
  const traffic = { sent: 0, received: 0 };
  let open = 0;
  async function fetch(url, init = {}) {
    open++;
    traffic.sent += Buffer.byteLength(init.body ?? "");
    try {
      const response = await host.fetch(url, init);
      const body = await response.arrayBuffer();
      traffic.received += body.byteLength;
      return new Response(body.byteLength > 0 ? body : null, response);
    } finally {
      open--;
    }
  }
  async function quiet() {
    do await sleep(50);
    while (open > 0);
  }
  return { traffic, fetch, quiet };
}

export async function measureAge(chat, host, turns) {
  const id = `chat-${turns}`;
  const entries = await host.seed(id, turns);
  const { traffic, fetch, quiet } = meter(host);
  const cost = (work) => costOf(host, traffic, () => Promise.resolve(work()).then(quiet));
  let page;
  function open(options) {
    page?.close();
    page = chat({ url: host.url, id, fetch, limit: WINDOW, pollMs: 3_600_000, ...options });
    page.subscribe(() => {});
  }
  async function send() {
    await page.send(question);
    const { status, messages, error } = page.snapshot;
    if (status === "failed" || messages.at(-1).role !== "assistant")
      throw new Error(`A turn failed: ${error?.message}`);
  }

  const first = await cost(open);
  const opening = await cost(open);
  const turn = await leastCost(() => cost(send));
  const { cursor } = await (await fetch(`${host.url}/${id}/messages?features&limit=1`)).json();
  const poll = await cost(() => fetch(`${host.url}/${id}/messages?features&after=${encodeURIComponent(cursor)}`));
  const measured = { turns, entries, first, opening, turn, poll };
  if (host.hasSocket) {
    measured.alarm = await cost(() => sleep(ALARM_MS));
    open({ pollMs: 100, socket: true });
    await sleep(1500);
    // Without its socket, this page would poll thirty times.
    measured.idle = await cost(() => sleep(3000));
  }
  page.close();
  return measured;
}
