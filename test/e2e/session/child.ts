import { once } from "node:events";
import pg from "pg";
import { payer } from "./payer.ts";

const [action, connectionString, id, lock] = process.argv.slice(2) as [string, string, string, string];
const pool = new pg.Pool({ connectionString, max: 3 });
const ready = () => {
  process.send!("ready");
  return once(process, "message");
};

if (action === "hang") {
  let stuck = 0;
  const hang = async (name: string) => name === "look" || (++stuck === 2 ? ready() : new Promise(() => {}));
  await payer(pool, id, lock === "true", hang).run("look charge sync mail");
} else {
  const chat = payer(pool, id, lock === "true");
  await chat.pending();
  await ready();
  const outcome = await chat.resume([{ callId: "refund", approved: true }]).then(
    ({ status }) => status,
    ({ code }) => code,
  );
  await new Promise((sent) => process.send!(outcome, sent));
}
await pool.end();
process.disconnect();
