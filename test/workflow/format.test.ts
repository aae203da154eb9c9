import { readFileSync } from "node:fs";
import { memoryStore } from "isolane/session";
import { job, workflow } from "isolane/workflow";
import { expect, test } from "vitest";
import { z } from "zod";
import { act, statusesOf, usingTools } from "./kit.ts";

/** The workflow of the sample. Each step that really runs adds its name to `ran`. */
function sampleWorkflow(ran: string[]) {
  const work = (name) => () => ran.push(name) && name;
  const payer = usingTools({ pay: act(work("pay"), { needsApproval: true }) }).bot;
  return workflow({
    name: "sample",
    version: 1,
    input: z.object({ size: z.number().default(0) }),
    async run({ size }, flow) {
      const retried = await flow.step("retried", work("retried"));
      const cutOff = await flow.step("cut-off", work("cut-off")).catch(({ code }) => code);
      await flow.sleep("nap", 0);
      const date = await flow.wait("date", { schema: z.coerce.date() });
      const [first, second] = await flow.map("agents", [0, 1], (_, item) => item.agent("payer", payer, "pay"));
      return [size, retried, cutOff, date.getUTCFullYear(), first.text, second.text, await flow.wait("early")];
    },
  });
}

test("a job that was stored in format 2 is carried on, and nothing that it has done runs again", async () => {
  const lines = readFileSync(new URL("job-v2.jsonl", import.meta.url), "utf8")
    .trim()
    .split("\n");
  const [ran, store] = [[], memoryStore()];
  await store.append(
    "sample",
    0,
    lines.map((line) => JSON.parse(line)),
  );
  const doc = job(sampleWorkflow(ran), { store, id: "sample" });
  expect(await doc.status()).toMatchObject({ status: "paused", refused: [{ name: "date" }], unclaimed: ["early"] });
  expect(await statusesOf(doc)).toMatchObject({ "cut-off": "abandoned", removed: "closed" });
  const { output, usage } = await doc.resume([{ callId: "agents/1/payer/c0", approved: true }]);
  expect(output).toEqual([7, "stored", "abandoned", 2030, "paid then", "pay", "kept"]);
  expect([ran, usage]).toEqual([["pay"], { input: 40, output: 4 }]);
});
