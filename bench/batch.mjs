// Peak memory of a batch, at two sizes and in a process each. Build first: npm run build && node bench/batch.mjs
import { execFileSync } from "node:child_process";
import { setImmediate as nextTick } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import { agent, batch, jsonSchema, textOf, tool } from "../dist/index.js";
import { scriptedModel } from "../dist/testing.js";

const SIZES = [10_000, 100_000];
const LIMIT = 1.5;

/** Each run makes a tool call and then answers, with a kilobyte of text that is its own. */
async function peakBytes(size) {
  async function script({ messages }) {
    await nextTick();
    const text = textOf(messages.at(-1));
    return messages.length === 1 ? { calls: [{ name: "echo", input: { text } }] } : { text: [text] };
  }
  const echo = tool({ description: "Echoes", input: jsonSchema({ type: "object" }), execute: ({ text }) => text });
  const bot = agent({ model: scriptedModel(script, { keepRequests: false }), tools: { echo } });
  function* inputs() {
    for (let index = 0; index < size; index++) yield String(index).padEnd(1000, "x");
  }
  let right = 0;
  for await (const { item, result } of batch(bot, inputs(), { concurrency: 16 })) if (result?.text === item) right++;
  if (right !== size) throw new Error(`Only ${right} of ${size} runs gave their own input back.`);
  return process.resourceUsage().maxRSS * 1024;
}

if (process.argv[2]) {
  console.log(await peakBytes(Number(process.argv[2])));
} else {
  const [small, large] = SIZES.map((size) => {
    const peak = Number(execFileSync(process.execPath, [fileURLToPath(import.meta.url), String(size)]));
    console.log(`${size.toLocaleString("en").padStart(7)} inputs: ${Math.round(peak / 1e6)} MB peak resident`);
    return peak;
  });
  console.log(`ratio ${(large / small).toFixed(2)} (limit ${LIMIT})`);
  if (!(large / small <= LIMIT)) process.exitCode = 1;
}
