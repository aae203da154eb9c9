export { type AdapterOptions, createModel } from "./model.ts";
