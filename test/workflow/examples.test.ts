import { expect, test } from "vitest";
import { printedBy } from "./kit.ts";

test.each([
  ["sequence", "translate(write(outline(tides)))"],
  ["parallel", "To do:\nLegal: Drop the word cures.\nStyle: Use fewer capitals."],
  ["routing", "billing: We will refund it.\ntech: Please update the app."],
  ["group-chat", "Which kettle?\ndesigner: Make it of glass.\nengineer: Glass would crack.\ndesigner: Steel, then."],
  ["refine", "Passed in round 2: Tea, now.\nGave up in round 1: A tea for any hour."],
])("the example %s prints its result", async (name, expected) => {
  expect(await printedBy(() => import(`../../examples/workflows/${name}.ts`))).toBe(expected);
});
