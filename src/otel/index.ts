export { telemetry } from "./middleware.ts";
export type { TelemetryOptions } from "./options.ts";
