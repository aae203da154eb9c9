import { execFile } from "node:child_process";
import { join } from "node:path";
import { promisify } from "node:util";
import { contenders, table } from "./report.mjs";
import { bench } from "./setup.mjs";

async function observe(name) {
  const { stdout } = await promisify(execFile)(process.execPath, [join(bench, "lib/fault-cases.mjs"), name]);
  return JSON.parse(stdout);
}

/** The table, and the faults that isolane did not handle. */
export async function faultTable(names) {
  const columns = await Promise.all(names.map(observe));
  const faults = Object.keys(columns[0]);
  const cell = ({ good, words }) => `${good ? "✓" : "✗"} ${words}`;
  const rows = faults.map((fault) => [fault, ...columns.map((column) => cell(column[fault]))]);
  const own = columns[names.indexOf("isolane")];
  return {
    text: table(["fault", ...names.map((name) => contenders[name].title)], rows, { numeric: false }),
    failures: faults.filter((fault) => own && !own[fault].good).map((fault) => `faults, ${fault}: ${own[fault].words}`),
  };
}
