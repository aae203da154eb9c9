import { once } from "node:events";
import pg from "pg";
import { postgres, sqlStore } from "../../../src/session/stores/exports.ts";
import { countUp } from "./count-up.ts";

const [action, connectionString, table] = process.argv.slice(2);
const pool = new pg.Pool({ connectionString, max: action === "alone" ? 1 : 3, idleTimeoutMillis: 0 });
const store = sqlStore(postgres(pool), { table });
const go = () => {
  process.send!("ready");
  return once(process, "message");
};

const actions = {
  async count() {
    await pool.query("SELECT 1");
    await go();
    await countUp(store, "count", 10);
    for (let turn = 0; turn < 5; turn++) {
      await store.lock!("locked", async () => {
        if (!(await store.append("locked", (await store.read("locked")).length, [{}]))) throw new Error("Two holders.");
      });
    }
  },
  hold: () => store.lock!("held", go),
  alone: () => store.lock!("alone", () => pool.query("SELECT 1")),
};

await actions[action]();
await pool.end();
process.disconnect();
