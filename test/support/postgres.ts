import { execFile, execFileSync, spawn } from "node:child_process";
import { chownSync, existsSync, readdirSync } from "node:fs";
import { delimiter, join } from "node:path";
import { promisify } from "node:util";
import { freePort, tempFolder } from "./e2e.ts";
import { needs } from "./setup.ts";

/** The folder of the server's programs. Debian keeps them off PATH. */
export function findPostgres() {
  const debian = "/usr/lib/postgresql";
  const versions = existsSync(debian) ? readdirSync(debian).sort((a, b) => Number(b) - Number(a)) : [];
  const folders = [...(process.env.PATH ?? "").split(delimiter), ...versions.map((v) => join(debian, v, "bin"))];
  const found = folders.find((folder) => ["initdb", "postgres"].every((name) => existsSync(join(folder, name))));
  return needs("PostgreSQL (initdb and postgres)", found);
}

/** PostgreSQL refuses to run as root. */
function unprivileged() {
  if (process.getuid?.() !== 0) return undefined;
  const idOf = (flag: string) => Number(execFileSync("id", [flag, "nobody"], { encoding: "utf8" }));
  return { uid: idOf("-u"), gid: idOf("-g") };
}

/** Starts a throwaway cluster on a free loopback port. */
export async function startPostgres() {
  const bin = findPostgres();
  if (!bin) return undefined;
  const folder = tempFolder();
  const user = unprivileged();
  if (user) chownSync(folder.path, user.uid, user.gid);
  const options = { ...user, cwd: folder.path, env: { ...process.env, LC_ALL: "C" } };
  const data = join(folder.path, "data");

  try {
    const init = ["-D", data, "-U", "postgres", "-A", "trust", "-E", "UTF8", "--no-sync"];
    await promisify(execFile)(join(bin, "initdb"), init, options);
    const port = await freePort();
    const settings = ["listen_addresses=127.0.0.1", `port=${port}`, "unix_socket_directories=", "fsync=off"];
    const server = spawn(join(bin, "postgres"), ["-D", data, ...settings.flatMap((setting) => ["-c", setting])], {
      ...options,
      stdio: ["ignore", "ignore", "pipe"],
    });
    const interrupt = () => server.kill("SIGINT");
    process.once("exit", interrupt);
    const exited = new Promise((resolve) => server.once("exit", resolve));

    await new Promise<void>((resolve, reject) => {
      let log = "";
      server.stderr.on("data", function collect(text) {
        log += text;
        if (!log.includes("ready to accept connections")) return;
        server.stderr.off("data", collect).resume();
        resolve();
      });
      server.once("error", reject).once("close", () => reject(new Error(`PostgreSQL did not start:\n${log}`)));
    });

    return {
      url: `postgres://postgres@127.0.0.1:${port}/postgres`,
      async stop() {
        process.off("exit", interrupt);
        interrupt();
        await exited;
        folder.remove();
      },
    };
  } catch (error) {
    folder.remove();
    throw error;
  }
}
