// The part of `isolane/provider` that helps to write a request: history, files and schemas.
export { continuing, PAUSED } from "./continuing.ts";
export { type FileSupport, fitFiles } from "./files.ts";
export {
  argumentsOf,
  commaJoin,
  historyWriter,
  legalId,
  legalName,
  nativeOf,
  resultText,
  type Written,
} from "./history.ts";
export { base64Of } from "./media-types.ts";
export { askForJson, keepKeywords, mapSubschemas, resolveRef, type SchemaNode } from "./schema.ts";
export type { SchemaDialect } from "./tool-schema.ts";
export { type RoleBlocks, systemPrompt, type TurnFormat, turnWriter } from "./turns.ts";
