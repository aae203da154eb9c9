import { handler } from "isolane/server";
import { d1, sqlStore } from "isolane/session";
import { type Env, front, runner } from "./app.ts";

export default { fetch: handler({ ...runner, ...front, store: (env: Env & { DB: any }) => sqlStore(d1(env.DB)) }) };
