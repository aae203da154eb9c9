// What a session costs as it grows. Run `npm run build` first. Exits with 1 if a ratio is past its limit.
import { agent } from "../dist/index.js";
import { memoryStore, session } from "../dist/session.js";
import { scriptedModel } from "../dist/testing.js";

const TEXT = "word ".repeat(40);
const ROUNDS = 21;

/** A session with `length` messages, as one run for each exchange would have left it, and a count of its writes. */
async function chatOf(length, reply = TEXT) {
  const store = memoryStore();
  const written = { appends: 0, bytes: 0 };
  const append = (id, at, entries) => {
    written.appends++;
    written.bytes += Buffer.byteLength(JSON.stringify(entries));
    return store.append(id, at, entries);
  };
  const assistant = agent({ model: scriptedModel(() => ({ text: reply }), { keepRequests: false }) });
  await session(assistant, { store, id: "pattern" }).run(TEXT);
  const pattern = JSON.stringify(await store.read("pattern"));
  const fresh = () => JSON.parse(pattern.replace(/"[0-9a-f-]{36}"/g, () => `"${crypto.randomUUID()}"`));
  await store.append("chat", 0, Array.from({ length: length / 2 }, fresh).flat());
  const chat = session(assistant, { store: { ...store, append }, id: "chat" });
  if ((await chat.messages()).length !== length) throw new Error("The session was not filled.");
  return { chat, written };
}

async function writtenByTurn(length, reply) {
  const { chat, written } = await chatOf(length, reply);
  await chat.run(TEXT);
  return written;
}

/** CPU time, which other processes on the machine disturb less than they do the clock. */
async function msToOpen({ chat }, times) {
  const before = process.cpuUsage();
  for (let n = 0; n < times; n++) await chat.messages();
  const { user, system } = process.cpuUsage(before);
  return (user + system) / 1000 / times;
}

function report(what, large, small, limit) {
  const ratio = large / small;
  const round = (value) => Number(value.toFixed(2));
  console.log(`${what}: ${round(large)} / ${round(small)} = ${round(ratio)} (limit ${limit})`);
  if (!(ratio <= limit)) process.exitCode = 1;
}

const [short, long] = [await writtenByTurn(10), await writtenByTurn(10_000)];
report("bytes written by a turn, after 10,000 messages / after 10", long.bytes, short.bytes, 1);

const [whole, pieces] = [await writtenByTurn(0, ["x".repeat(5000)]), await writtenByTurn(0, Array(5000).fill("x"))];
report("appends for a reply in 5,000 pieces / in one", pieces.appends, whole.appends, 1);

const [small, large] = [await chatOf(1000), await chatOf(10_000)];
const rounds = [];
// Ten small openings a round, so that both sides make as much garbage.
for (let n = 0; n < ROUNDS; n++) rounds.push([await msToOpen(large, 1), await msToOpen(small, 10)]);
const median = (side) => rounds.map((round) => round[side]).sort((a, b) => a - b)[ROUNDS >> 1];
report("CPU ms to open 10,000 messages / 1,000", median(0), median(1), 12);
