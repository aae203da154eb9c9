export { type TelemetryOptions, telemetry } from "./middleware.ts";
