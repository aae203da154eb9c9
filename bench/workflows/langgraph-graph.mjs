import { Annotation, Command, END, interrupt, Send, START, StateGraph } from "@langchain/langgraph";
import { config, newCheckpointer } from "./langgraph-shared.mjs";
import { indices, work } from "./work.mjs";

const Looping = Annotation.Root({ index: Annotation(), last: Annotation() });
const step = ({ index }) => ({ index: index + 1, last: work(index) });

function loopUntil(count, then) {
  return new StateGraph(Looping)
    .addNode("step", step)
    .addEdge(START, "step")
    .addConditionalEdges("step", ({ index }) => (index < count ? "step" : then));
}

export function loop(count) {
  const graph = loopUntil(count, END).compile({ checkpointer: newCheckpointer() });
  return async () => (await graph.invoke({ index: 0 }, config)).last;
}

export function fanOut(count) {
  const results = Annotation({ reducer: (all, more) => all.concat(more), default: () => [] });
  const graph = new StateGraph(Annotation.Root({ results }))
    .addNode("work", ({ index }) => ({ results: [work(index)] }))
    .addConditionalEdges(START, () => indices(count).map((index) => new Send("work", { index })))
    .compile({ checkpointer: newCheckpointer() });
  return async () => (await graph.invoke({}, config)).results.at(-1);
}

export async function resume(count) {
  const graph = loopUntil(count, "wait")
    .addNode("wait", () => void interrupt("go"))
    .addNode("finish", step)
    .addEdge("wait", "finish")
    .compile({ checkpointer: newCheckpointer() });
  await graph.invoke({ index: 0 }, config);
  return async () => (await graph.invoke(new Command({ resume: true }), config)).last;
}
