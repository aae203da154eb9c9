import process from "node:process";
import { DatabaseSync } from "node:sqlite";
import { nodeSqlite, sqlStore } from "../../../src/session/stores/exports.ts";
import { countUp } from "./count-up.ts";
import { sqlCases } from "./sql-cases.ts";

const [action, file] = process.argv.slice(2);
const database = new DatabaseSync(file);
const store = sqlStore(nodeSqlite(database));

const actions = {
  async suite() {
    const outcomes = {};
    for (const { name, run } of sqlCases(() => nodeSqlite(database))) {
      outcomes[name] = await run().then(() => "passed", String);
    }
    return outcomes;
  },
  async busy() {
    await store.append("busy", 0, [{}]);
    const other = new DatabaseSync(file);
    other.exec("BEGIN EXCLUSIVE");
    const waiting = Promise.all([store.append("busy", 1, [{}]), store.list({ prefix: "busy" })]);
    other.exec("COMMIT");
    return waiting;
  },
  count: () => countUp(store, "count", 25).then(() => "done"),
  read: () => store.read("count"),
};

console.log(JSON.stringify(await actions[action]()));
