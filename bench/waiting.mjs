// What conversations cost while they wait for an approval. Run `npm run build` first, then
// `node --expose-gc bench/waiting.mjs [conversations] [objects] [cacheBytes]`. Exits with 1 if waiting holds anything.
import { measureObjects } from "./waiting/objects.mjs";
import { measureServer } from "./waiting/server.mjs";

const [conversations = 10_000, objects = 200, cacheBytes = 0] = process.argv.slice(2).map(Number);
if (!globalThis.gc) throw new Error("Run this with node --expose-gc.");

function report(what, value, limit) {
  console.log(`${what}: ${Math.round(value)} (limit ${limit})`);
  if (!(value <= limit)) process.exitCode = 1;
}

const rows = await measureServer([Math.ceil(conversations / 10), conversations], cacheBytes);
console.table(rows);
const [none, some, all] = rows;
// pg-boss's own polling holds a timer or a connection at one moment and not the next.
report("more timers than with none waiting", all.timers - none.timers, 3);
report("connections in use", all.connectionsInUse, 1);
report("locks held", all.locks, 0);
report("jobs beyond one for each conversation", Math.abs(all.jobs - all.waiting), 0);
const growth = ((all.heapMB - some.heapMB) * 1e6) / (all.waiting - some.waiting);
report("bytes of heap for each further conversation", growth, 100 + cacheBytes / (all.waiting - some.waiting));

const alarms = await measureObjects(objects);
report(`of ${objects} Durable Objects, those whose alarm is not at the deadline`, alarms.elsewhere, 0);
report(`alarms that fired in ${alarms.seconds} s of waiting`, alarms.fired, 0);
