export { d1 } from "./d1.ts";
export { durableObjectSql } from "./durable-object-sql.ts";
export { indexedDbStore } from "./indexed-db.ts";
export { memoryStore } from "./memory.ts";
export { nodeSqlite } from "./node-sqlite.ts";
export { postgres } from "./postgres.ts";
export { sqlStore } from "./sql.ts";
export type { SqlDriver, SqlRow, SqlStatement } from "./sql-driver.ts";
