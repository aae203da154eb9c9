import { afterAll, describe, expect, test } from "vitest";
import { eventsOf, listen, messagesIn, outline } from "../server/kit.ts";
import { startPostgres } from "../support/postgres.ts";
import { servesConversations } from "./server/cases.ts";
import { openRig, patiently } from "./server/rig.ts";

const database = await startPostgres();
afterAll(() => database?.stop());
const rig = await openRig();
const { desk } = rig;

describe("under Deno", () => servesConversations(rig, rig.deno));
describe("in Hono on Node", () => servesConversations(rig, rig.node));
describe("in a plain Worker on D1", () => servesConversations(rig, () => rig.workerd("d1-worker")));

describe.skipIf(!database)("over PostgreSQL", () => {
  const start = () => rig.node(database!.url);
  servesConversations(rig, start);

  test("one server follows, steers and stops another's run", async () => {
    const [here, there] = [(await start()).at("shared"), (await start()).at("shared")];
    const own = eventsOf(await here.send("work"));
    await desk.arrival("shared");
    const following = eventsOf(await there.follow());
    expect(await (await there.call("POST", "/steer", { input: "work" })).json()).toEqual({ running: true });
    await desk.release("shared");
    const visit = await desk.arrival("shared", 2);
    expect(await there.stop()).toEqual({ stopped: true });

    const [first, second] = await Promise.all([own, following]);
    expect([first.at(-1).status, second.at(-1).status]).toEqual(["aborted", "aborted"]);
    expect(messagesIn(second)).toEqual(messagesIn(first));
    const turn = ["user: work", "assistant: "];
    expect(outline(messagesIn(second))).toEqual([...turn, "tool: ok", ...turn, "tool: abandoned"]);
    await expect.poll(() => visit.left, patiently).toBe(true);
  });

  test("a follower's server carries on the run of one that dies", async () => {
    const [doomed, survivor] = [await start(), await start()];
    await (await doomed.at("orphan").send("redo")).body!.cancel();
    await desk.arrival("orphan");
    const following = listen(await survivor.at("orphan", "bob").follow());
    await following.until("message");
    const events = following.until();
    await doomed.kill();
    await desk.release("orphan", 2);
    expect(outline(messagesIn(await events))).toEqual([
      "user: redo",
      "assistant: ",
      "tool: ok",
      "assistant: Heard done",
    ]);
    expect(desk.of("orphan").map(({ caller }) => caller)).toEqual(["ann", "ann"]);
  });
});
