import { memoryStore } from "isolane/session";
import { job, workflow } from "isolane/workflow";
import { CONCURRENCY, countWrites, indices, work } from "./work.mjs";

const newStore = () => countWrites(memoryStore(), ["append"], (_id, _at, entries) => entries);

async function steps(count, flow) {
  let last;
  for (let index = 0; index < count; index++) last = await flow.step(`step-${index}`, () => work(index));
  return last;
}

function prepare(run, count) {
  const one = job(workflow({ run }), { store: newStore(), id: "job" });
  return async () => (await one.run(count)).output;
}

export const loop = (count) => prepare(steps, count);

export function fanOut(count) {
  const each = (index, flow) => flow.step("work", () => work(index));
  return prepare(
    async (_, flow) => (await flow.map("all", indices(count), each, { concurrency: CONCURRENCY })).at(-1),
    count,
  );
}

export async function resume(count) {
  const paused = workflow({
    async run(_, flow) {
      await steps(count, flow);
      await flow.wait("go");
      return flow.step("last", () => work(count));
    },
  });
  const store = newStore();
  await job(paused, { store, id: "job" }).run(count);
  // Another store object has nothing cached, as in another process, so the whole log is read and replayed.
  const later = job(paused, { store: { ...store }, id: "job" });
  return async () => {
    await later.send("go", true);
    return (await later.recover()).output;
  };
}
