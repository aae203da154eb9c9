export { type AiSdkModelOptions, aiSdkModel } from "./model.ts";
export { aiSdk } from "./protocol.ts";
