import type { D1Database, DurableObjectStorage } from "@cloudflare/workers-types";
import type { Client, Pool } from "pg";
import type { Store } from "../../../src/core/types/store.ts";
import { d1, durableObjectSql, postgres, sqlStore } from "../../../src/session/stores/exports.ts";

declare const real: { storage: DurableObjectStorage; database: D1Database; pool: Pool; client: Client };

export const stores: Store[] = [durableObjectSql(real.storage), d1(real.database), postgres(real.pool)].map((driver) =>
  sqlStore(driver),
);

// @ts-expect-error a lone client cannot run transactions side by side
postgres(real.client);
// @ts-expect-error the database needs its driver
sqlStore(real.database);
