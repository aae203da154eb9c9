export { conversation } from "./conversation.ts";
export { type DurableAgent, type DurableAgentOptions, durableAgent } from "./durable-agent.ts";
export { objectLogs } from "./object-logs.ts";
export { type RouteAgentOptions, routeAgent } from "./route-agent.ts";
export { type ScheduleOptions, scheduleRun, unscheduleRun } from "./schedule.ts";
export { type WorkersAiOptions, workersAi } from "./workers-ai.ts";
