import { afterAll, describe } from "vitest";
import { startPostgres } from "../support/postgres.ts";
import { testCrashes } from "./scheduler/crashes.ts";
import { openRig } from "./server/rig.ts";

const postgres = await startPostgres();
afterAll(() => postgres?.stop());
const rig = await openRig();
const program = await rig.built("../scheduler/node", { platform: "node" });

describe.skipIf(!postgres)("after kill -9 at random points, on two servers with PostgreSQL and pg-boss", () => {
  testCrashes(2, (ledger) => rig.launch(process.execPath, [program, ledger, postgres!.url]));
});
