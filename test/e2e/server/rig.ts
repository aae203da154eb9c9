import { spawn } from "node:child_process";
import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { createServer, type ServerResponse } from "node:http";
import type { AddressInfo } from "node:net";
import { basename, join } from "node:path";
import { afterAll, expect } from "vitest";
import { caller } from "../../server/kit.ts";
import { bundle, tempFolder } from "../../support/e2e.ts";
import { root } from "../../support/setup.ts";

export const patiently = { timeout: 30_000, interval: 25 };

/** Where the agent's tools report. It outlives the servers, and so can count calls across a crash. */
async function openDesk() {
  const visits: { id: string; caller: string | null; response: ServerResponse; left?: boolean }[] = [];
  const server = createServer((request, response) => {
    const url = new URL(request.url!, "http://localhost");
    const visit = { id: url.pathname.slice(1), caller: url.searchParams.get("caller"), response };
    response.on("close", () => Object.assign(visit, { left: true }));
    visits.push(visit);
  }).listen(0, "127.0.0.1");
  await once(server, "listening");
  const of = (id: string) => visits.filter((visit) => visit.id === id);
  async function arrival(id: string, count = 1) {
    await expect.poll(() => of(id).length, patiently).toBe(count);
    return of(id).at(-1)!;
  }
  return {
    url: `http://127.0.0.1:${(server.address() as AddressInfo).port}`,
    of,
    arrival,
    release: async (id: string, count = 1) => void (await arrival(id, count)).response.end("done"),
    close: () => server.close().closeAllConnections(),
  };
}

/** Starts servers, each in a process group of its own, and ends them after the file's tests. */
export async function openRig() {
  const folder = tempFolder();
  const desk = await openDesk();
  const kills: (() => Promise<unknown>)[] = [];
  afterAll(async () => {
    await Promise.all(kills.map((kill) => kill()));
    desk.close();
    folder.remove();
  });

  async function built(name: string, options = {}) {
    const path = join(folder.path, `${basename(name)}.mjs`);
    writeFileSync(path, await bundle(`test/e2e/server/${name}.ts`, options));
    return path;
  }

  async function launch(program: string, args: string[]) {
    const env = { ...process.env, DENO_NO_UPDATE_CHECK: "1", TMPDIR: folder.path };
    const child = spawn(program, args, { cwd: folder.path, env, detached: true });
    let log = "";
    child.stderr.on("data", (text) => (log += text));
    const exited = once(child, "exit");
    function kill() {
      if (child.exitCode === null && child.signalCode === null) process.kill(-child.pid!, "SIGKILL");
      return exited;
    }
    kills.push(kill);
    const [port] = await Promise.race([once(child.stdout, "data"), exited.then(() => Promise.reject(new Error(log)))]);
    child.stdout.on("data", (text) => (log += text));
    const url = `http://127.0.0.1:${Number(port)}`;
    const at = (id: string, user = "ann") => caller(fetch, `${url}/api/${id}`, { "x-user": user });
    return { url, at, kill, log: () => log };
  }

  return {
    desk,
    built,
    launch,
    deno: async () =>
      launch(join(root, "node_modules/.bin/deno"), ["run", "--allow-net=127.0.0.1", await built("deno"), desk.url]),
    node: async (...args: string[]) =>
      launch(process.execPath, [await built("node", { platform: "node" }), desk.url, ...args]),
    workerd: async (worker: string, state = worker) =>
      launch(process.execPath, [
        await built("workerd", { platform: "node" }),
        root,
        await built(worker),
        desk.url,
        join(folder.path, state),
      ]),
  };
}

export type Rig = Awaited<ReturnType<typeof openRig>>;
export type Server = Awaited<ReturnType<Rig["node"]>>;
