export { aiSdk } from "./protocol.ts";
