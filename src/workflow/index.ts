export { type Job, type JobOptions, job } from "./job.ts";
export { type WorkflowToolOptions, workflowTool } from "./tool/workflow-tool.ts";
export type { Flow, JobEvent, JobResult, JobStatus, JobStep, StepContext, Workflow } from "./types.ts";
export { workflow } from "./workflow.ts";
