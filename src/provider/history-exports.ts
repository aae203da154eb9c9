// The part of `isolane/provider` that helps to write a request: history, files and schemas.
export { argumentsOf, legalId, legalName, nativeOf, resultText } from "./history.ts";
