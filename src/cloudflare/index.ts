export { conversation } from "./conversation.ts";
export { type DurableAgent, type DurableAgentOptions, durableAgent } from "./durable-agent.ts";
export { durableJob } from "./jobs/durable-job.ts";
export { type DurableWorkflowOptions, durableWorkflow } from "./jobs/durable-workflow.ts";
export { type RouteWorkflowOptions, routeWorkflow } from "./jobs/route-workflow.ts";
export { objectLogs } from "./object-logs.ts";
export { type RouteAgentOptions, routeAgent } from "./route-agent.ts";
export { type ScheduleOptions, scheduleRun, unscheduleRun } from "./schedule.ts";
export { type WorkersAiOptions, workersAi } from "./workers-ai.ts";
