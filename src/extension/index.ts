export type { Awaitable, Dynamic, RunScope } from "../core/types/context.ts";
export type { JsonObject } from "../core/types/messages.ts";
export type { ToolSpec } from "../core/types/model.ts";
export { unlessAborted } from "../core/util/abort.ts";
export { assertValid, checkOptions, type Rule, type Rules, rules } from "../core/util/check.ts";
export { toJson } from "../core/util/json.ts";
