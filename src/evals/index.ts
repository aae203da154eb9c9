export { type Comparison, compare } from "./compare.ts";
export { type EvaluateOptions, evaluate } from "./evaluate.ts";
export { judge } from "./judge.ts";
export { toHtml } from "./report/html.ts";
export { toTable } from "./report/table.ts";
export { calledTools, costAtMost, outputEquals, outputIncludes } from "./scorers.ts";
export type { Case, Report, Scorer } from "./types.ts";
