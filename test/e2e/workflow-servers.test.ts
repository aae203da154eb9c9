import { join } from "node:path";
import { afterAll, describe, expect, test } from "vitest";
import { startPostgres } from "../support/postgres.ts";
import { root } from "../support/setup.ts";
import { openRig } from "./server/rig.ts";
import { followAndSignOff, killAndFinish } from "./workflow/cases.ts";

const database = await startPostgres();
afterAll(() => database?.stop());
const [onPostgres, onDeno] = [await openRig(), await openRig()];

describe.skipIf(!database)("on PostgreSQL with pg-boss", () => {
  const start = async (rig = onPostgres) =>
    rig.launch(process.execPath, [
      await rig.built("../workflow/node", { platform: "node" }),
      rig.desk.url,
      database!.url,
    ]);

  test("after kill -9, another server finishes the jobs with no request, and no step runs twice", async () => {
    const server = await killAndFinish(onPostgres, await start(), start);
    expect(server.log()).toBe("");
    await server.kill();
  });

  test("a job is followed on one server and signed off on another", async () => {
    const [one, two] = [await start(), await start()];
    await followAndSignOff(onPostgres, one, two);
    expect(one.log() + two.log()).toBe("");
  });
});

test("a job runs in Deno", async () => {
  const args = ["run", "--allow-net=127.0.0.1", await onDeno.built("../workflow/deno"), onDeno.desk.url];
  const server = await onDeno.launch(join(root, "node_modules/.bin/deno"), args);
  await followAndSignOff(onDeno, server);
  expect(server.log()).toBe("");
});
