export { type FileToolsOptions, fileTools } from "./files/middleware.ts";
export { type MemoryOptions, memory } from "./memory.ts";
export { type PlanModeOptions, planMode } from "./plan-mode.ts";
export { type Todo, todos, todosOf } from "./todos.ts";
export { type ToolSearchOptions, toolSearch } from "./tool-search.ts";
export type { Workspace } from "./workspace/types.ts";
export { type StoredWorkspace, type WorkspaceOptions, workspace } from "./workspace/workspace.ts";
