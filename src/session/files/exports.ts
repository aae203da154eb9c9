export type { FileStore, StoredFile } from "../../core/types/files.ts";
export { indexedDbFiles } from "./indexed-db.ts";
export { memoryFiles } from "./memory.ts";
export { r2Files } from "./r2.ts";
export { readFile } from "./run-files.ts";
export { sqlFiles } from "./sql.ts";
