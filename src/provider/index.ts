export * from "./history-exports.ts";
export { type AdapterOptions, createModel } from "./model.ts";
