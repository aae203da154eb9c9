import { dirname, join } from "node:path";
import { describe } from "vitest";
import { root } from "../support/setup.ts";
import { testCrashes } from "./scheduler/crashes.ts";
import { openRig } from "./server/rig.ts";

const rig = await openRig();
const launcher = await rig.built("workerd", { platform: "node" });
const worker = await rig.built("../scheduler/worker");

describe("after kill -9 at random points, on Durable Objects", () => {
  testCrashes(1, (ledger) =>
    rig.launch(process.execPath, [launcher, root, worker, ledger, join(dirname(worker), "state")]),
  );
});
