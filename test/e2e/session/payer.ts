import { agent, jsonSchema, tool } from "isolane";
import { postgres, session, sqlStore } from "isolane/session";
import { scriptedModel } from "isolane/testing";
import type pg from "pg";

/** A session whose tools note each of their runs in the table `effects`, and then wait for `after`. */
export function payer(pool: pg.Pool, id: string, lock: boolean, after = async (_name: string): Promise<unknown> => 0) {
  const effect = (name: string, more = {}) =>
    tool({
      description: name,
      input: jsonSchema({ type: "object" }),
      async execute(_, { idempotencyKey }) {
        await pool.query("INSERT INTO effects VALUES ($1, $2, $3)", [id, name, idempotencyKey]);
        await after(name);
        return `${name} done`;
      },
      ...more,
    });
  const tools = {
    look: effect("look"),
    charge: effect("charge"),
    sync: effect("sync", { idempotent: true }),
    mail: effect("mail"),
    refund: effect("refund", { needsApproval: true }),
  };
  // The input names the tools to call.
  const model = scriptedModel(({ messages }) => {
    const [part] = messages[0]!.content;
    if (messages.length > 1 || part?.type !== "text") return "finished";
    return { calls: part.text.split(" ").map((name) => ({ id: name, name })) };
  });
  return session(agent({ model, tools, concurrency: 2 }), { store: sqlStore(postgres(pool, { lock })), id });
}
