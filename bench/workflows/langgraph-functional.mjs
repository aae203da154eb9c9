import { Command, entrypoint, interrupt, task } from "@langchain/langgraph";
import { config, newCheckpointer } from "./langgraph-shared.mjs";
import { indices, work } from "./work.mjs";

const step = task("step", async (index) => work(index));
const define = (run) => entrypoint({ name: "job", checkpointer: newCheckpointer() }, run);

async function steps(count) {
  let last;
  for (let index = 0; index < count; index++) last = await step(index);
  return last;
}

export function loop(count) {
  const flow = define(steps);
  return () => flow.invoke(count, config);
}

export function fanOut(count) {
  const flow = define(async () => (await Promise.all(indices(count).map((index) => step(index)))).at(-1));
  return () => flow.invoke(count, config);
}

export async function resume(count) {
  const flow = define(async () => {
    await steps(count);
    interrupt("go");
    return step(count);
  });
  await flow.invoke(count, config);
  return () => flow.invoke(new Command({ resume: true }), config);
}
