import { aCount, isFunction, type Rule } from "../core/util/check.ts";
import type { Logs } from "./trace/read.ts";

export const aLogStore: Rule = ["a store, such as memoryStore()", (value) => isFunction((value as Logs)?.read)];
export const aLogCount: Rule = /* @__PURE__ */ aCount(1);
