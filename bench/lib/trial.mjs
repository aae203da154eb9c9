// One contender on one workload, against an in-memory provider. Web standards only, so that every runtime can run it.
import { protocols } from "./protocols.mjs";
import { resultOf, workloads } from "./workloads.mjs";

const encoder = new TextEncoder();
const promptOf = (id) => `This is conversation-${id}.`;

/** Without `size`, each event is a chunk of its own. */
function chunksOf(events, size) {
  if (!size) return events.map((event) => encoder.encode(event));
  const bytes = encoder.encode(events.join(""));
  return Array.from({ length: Math.ceil(bytes.length / size) }, (_, at) => bytes.slice(at * size, (at + 1) * size));
}

function same(what, actual, expected) {
  const [got, wanted] = [actual, expected].map((value) => JSON.stringify(value));
  if (got !== wanted) throw new Error(`Wrong ${what}: ${got?.slice(0, 300)}\nin place of ${wanted.slice(0, 300)}`);
}

export function createTrial({ create, others }, { workload, protocol, chunkSize, scale = 1 }) {
  const { events, history } = protocols[protocol];
  const script = workloads[workload].script(scale);
  const replies = script.map((turns) => turns.map((turn, at) => chunksOf(events(turn, at), chunkSize)));
  const unverified = [];
  let seen;
  // Reused, since the page faults of a new buffer for each request would drown the differences between contenders.
  let socket = new Uint8Array();

  async function fetch(_url, { body }) {
    // A real fetch has to encode the body, which also flattens a string that was built in pieces.
    if (socket.length < body.length * 3) socket = new Uint8Array(body.length * 6);
    seen.bytes += encoder.encodeInto(body, socket).written;
    const id = Number(/conversation-(\d+)/.exec(body)[1]);
    const chunks = replies[id][seen.requests[id]++];
    seen.lastBodies[id] = body;
    let next = 0;
    const pull = (controller) => {
      seen.bytes += chunks[next].length;
      controller.enqueue(chunks[next++]);
      if (next === chunks.length) controller.close();
    };
    const stream = new ReadableStream({ pull }, { highWaterMark: 0 });
    return new Response(stream, { headers: { "content-type": "text/event-stream" } });
  }

  async function execute(input) {
    seen.inputs.push(input);
    return resultOf(input);
  }

  const converse = create({ fetch, execute }, others?.[protocol]);

  async function run() {
    seen = { bytes: 0, requests: script.map(() => 0), lastBodies: [], inputs: [], texts: script.map(() => "") };
    const { texts } = seen;
    await Promise.all(script.map((_, id) => converse(promptOf(id), (piece) => (texts[id] += piece))));
    unverified.push(seen);
  }

  /** Checks every run since the last check, and gives the bytes that one of them sent and received. */
  function verify() {
    const callsOf = (turns) => turns.flatMap(({ calls = [] }) => calls);
    const sorted = (inputs) => inputs.map((input) => JSON.stringify(input)).sort();
    for (const { requests, lastBodies, inputs, texts } of unverified.splice(0)) {
      same("tool inputs", sorted(inputs), sorted(script.flatMap(callsOf).map(({ input }) => input)));
      script.forEach((turns, id) => {
        same("number of requests", requests[id], turns.length);
        same("text", texts[id], turns.at(-1).pieces.join(""));
        const exchanges = turns.flatMap(({ calls = [] }) => [
          ...calls.map((call) => ["call", call.id, call.input]),
          ...calls.map((call) => ["result", call.id, resultOf(call.input)]),
        ]);
        same("history", history(JSON.parse(lastBodies[id])), [["user", promptOf(id)], ...exchanges]);
      });
    }
    return seen.bytes;
  }

  return { run, verify };
}
