export { agUi } from "./protocol.ts";
