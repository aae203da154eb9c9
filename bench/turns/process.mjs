// Measures a server in a process of its own, and prints the figures as JSON. It needs --expose-gc.
import { handler } from "isolane/server";
import { memoryStore } from "isolane/session";
import { assistant, seed } from "./conversation.mjs";
import { question } from "./words.mjs";

function server() {
  const store = memoryStore();
  const handle = handler({ agent: assistant, store, authorize: () => true });
  const init = {
    method: "POST",
    headers: { "content-type": "application/json" },
    body: JSON.stringify({ input: question }),
  };
  async function turn(id) {
    const events = await (await handle(new Request(`http://localhost/${id}/runs`, init))).text();
    if (!events.includes('"completed"')) throw new Error(`A turn failed: ${events.slice(-300)}`);
  }
  return { store, turn };
}

/** The heap after 200 and after 20,000 conversations. Each log is dropped behind the server's back, as if it were on disk. */
async function memory() {
  const { store, turn } = server();
  const heaps = [];
  for (let count = 1; count <= 20_000; count++) {
    await turn(`chat-${count}`);
    await store.delete(`chat-${count}`);
    if (count !== 200 && count !== 20_000) continue;
    await new Promise((resolve) => setTimeout(resolve, 100));
    globalThis.gc();
    heaps.push(process.memoryUsage().heapUsed);
  }
  await turn("keeps the server alive");
  return heaps;
}

/** The median milliseconds of CPU for a turn at 10 and at 10,000 turns, which are taken in alternation. */
async function cpu() {
  const [young, old] = [server(), server()];
  await seed(old.store, "chat", 10_000);
  await old.turn("chat");
  const samples = [[], []];
  for (let round = 0; round < 100; round++) {
    await young.store.delete("chat");
    await seed(young.store, "chat", 10);
    await young.turn("chat");
    for (const [index, { turn }] of [young, old].entries()) {
      const before = process.cpuUsage();
      await turn("chat");
      const { user, system } = process.cpuUsage(before);
      samples[index].push((user + system) / 1000);
    }
  }
  return samples.map((times) => times.slice(40).sort((a, b) => a - b)[30]);
}

console.log(JSON.stringify(await { memory, cpu }[process.argv[2]]()));
