import { type ChildProcess, fork } from "node:child_process";
import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { postgres, sqlStore } from "isolane/session";
import pg from "pg";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { bundle, tempFolder } from "../support/e2e.ts";
import { startPostgres } from "../support/postgres.ts";
import { payer } from "./session/payer.ts";

const server = await startPostgres();

describe.skipIf(!server)("sessions over PostgreSQL", () => {
  let folder: ReturnType<typeof tempFolder>;
  let pool: pg.Pool;
  const children: ChildProcess[] = [];

  async function child(action: string, id: string, lock: boolean) {
    const process = fork(join(folder.path, "child.mjs"), [action, server!.url, id, String(lock)], { execArgv: [] });
    children.push(process);
    await once(process, "message");
    return process;
  }
  const effects = async (id: string) =>
    (await pool.query("SELECT name, key FROM effects WHERE session = $1 ORDER BY name", [id])).rows;
  const results = (messages) =>
    messages.flatMap(({ role, name, status }) => (role === "tool" ? `${name}:${status}` : []));

  beforeAll(async () => {
    folder = tempFolder();
    writeFileSync(join(folder.path, "child.mjs"), await bundle("test/e2e/session/child.ts", { platform: "node" }));
    pool = new pg.Pool({ connectionString: server!.url });
    await pool.query("CREATE TABLE effects (session text, name text, key text)");
  });
  afterAll(async () => {
    for (const each of children) each.kill("SIGKILL");
    await pool.end();
    await server?.stop();
    folder.remove();
  });

  test.each([true, false])("a run killed with SIGKILL inside its tools is recovered (lock: %s)", async (lock) => {
    const id = `killed ${lock}`;
    const doomed = await child("hang", id, lock);
    const chat = payer(pool, id, lock);
    if (lock) expect(await chat.recover()).toBeUndefined();
    doomed.kill("SIGKILL");
    await once(doomed, "exit");
    // The server frees the lock once it has seen the connection close.
    await sqlStore(postgres(pool)).lock!(id, async () => {});

    const result = await chat.recover();
    expect(result).toMatchObject({ status: "completed", text: "finished" });
    expect(results(await chat.messages())).toEqual(["look:ok", "charge:abandoned", "sync:ok", "mail:ok"]);
    const done = await effects(id);
    expect(done.map(({ name }) => name)).toEqual(["charge", "look", "mail", "sync", "sync"]);
    expect(done[3]).toEqual(done[4]);
  });

  test.each([true, false])(
    "of eight processes that answer one approval at once, one runs it (lock: %s)",
    async (lock) => {
      const id = `eight ${lock}`;
      const [chat, store] = [payer(pool, id, lock), sqlStore(postgres(pool))];
      expect((await chat.run("refund")).status).toBe("paused");
      const { length } = await store.read(id);
      const eight = await Promise.all(Array.from({ length: 8 }, () => child("answer", id, lock)));
      const outcomes = eight.map(async (each) => (await once(each, "message"))[0]);
      for (const each of eight) each.send("go");

      expect((await Promise.all(outcomes)).sort()).toEqual(["completed", ...Array(7).fill("conflict")]);
      expect(await effects(id)).toHaveLength(1);
      const added = await store.read(id, length);
      expect(added.map(({ type }) => type)).toEqual(["run", "start", "message", "message", "end"]);
      expect((await chat.messages()).at(-1)).toMatchObject({ content: [{ text: "finished" }] });
    },
  );
});
