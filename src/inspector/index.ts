export { type InspectorOptions, inspector } from "./inspector.ts";
export { showInspector } from "./show.ts";
