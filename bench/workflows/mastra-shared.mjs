import { Mastra } from "@mastra/core/mastra";
import { InMemoryStore } from "@mastra/core/storage";
import { createStep, createWorkflow } from "@mastra/core/workflows";
import * as z from "zod";
import { CONCURRENCY, countWrites, indices, work } from "./work.mjs";

const WRITES = [
  "persistWorkflowSnapshot",
  "updateWorkflowResults",
  "updateWorkflowState",
  "updateWorkflowRunHeader",
  "writeWorkflowRunCheckpoint",
  "appendWorkflowRunEntries",
  "mergeWorkflowRunStepResult",
  "appendWorkflowRunStateDraft",
];

const schemas = { inputSchema: z.any(), outputSchema: z.any() };
const stepOf = (id, execute) => createStep({ id, ...schemas, execute });
const next = async ({ inputData: { index } }) => ({ index: index + 1, last: work(index) });
const looping = (flow, count) => flow.dountil(stepOf("step", next), async ({ inputData }) => inputData.index >= count);

/** The workloads, under these options of a workflow. */
export function workloadsWith(options) {
  async function newRun(build) {
    const storage = new InMemoryStore();
    countWrites(await storage.getStore("workflows"), WRITES);
    const flow = build(createWorkflow({ id: "job", ...schemas, options })).commit();
    return new Mastra({ storage, workflows: { flow }, logger: false }).getWorkflow("flow").createRun();
  }
  return {
    async loop(count) {
      const run = await newRun((flow) => looping(flow, count));
      return async () => (await run.start({ inputData: { index: 0 } })).result.last;
    },
    async fanOut(count) {
      const each = stepOf("work", async ({ inputData }) => work(inputData));
      const run = await newRun((flow) => flow.foreach(each, { concurrency: CONCURRENCY }));
      return async () => (await run.start({ inputData: indices(count) })).result.at(-1);
    },
    async resume(count) {
      const wait = stepOf("wait", async ({ inputData, resumeData, suspend }) => (resumeData ? inputData : suspend({})));
      const run = await newRun((flow) => looping(flow, count).then(wait).then(stepOf("finish", next)));
      await run.start({ inputData: { index: 0 } });
      return async () => (await run.resume({ step: "wait", resumeData: { go: true } })).result.last;
    },
  };
}
