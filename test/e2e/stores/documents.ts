import { agent, tool, toolResult } from "isolane";
import { memoryFiles, memoryStore, session } from "isolane/session";
import * as z from "zod";

// The media type is cut from the URL. A long one could be kept as a view of the whole string.
let count = 0;
const pdf = () => ({
  type: "file",
  url: `data:application/pdf;base64,${Buffer.alloc(1e6, count++).toString("base64")}`,
});

const scan = tool({ input: z.object({}), execute: () => toolResult({ content: [pdf()] }) });
const heaps: number[] = [];

async function generate() {
  globalThis.gc();
  heaps.push(process.memoryUsage().heapUsed);
  return { content: count > 15 && count < 32 ? [{ type: "tool-call", name: "scan" }] : "ok" };
}

const files = { ...memoryFiles(), maxRequestBytes: 1e6 };
const chat = session(agent({ model: { id: "m", generate }, tools: { scan } }), {
  store: memoryStore(),
  files,
  id: "a",
});
while (count < 16) await chat.run([pdf()]);
console.log(JSON.stringify({ count, growth: heaps.at(-1) - heaps[1] }));
