import type { Context } from "../../core/index.ts";
import { type Awaitable, assertValid, type Dynamic, type Rule } from "../../extension/index.ts";
import { perRun } from "../options.ts";
import type { Workspace, WorkspaceFile } from "./types.ts";

/** Each lost try is another writer's success, so this many writers at once all get through. */
const MAX_TRIES = 64;
const MAX_BACKOFF_MS = 50;

/** `all` gives every file for one read of the store. It is on `read`, so a wrapper that replaces `read` is not bypassed. */
export type BulkReader = { all?: () => Promise<ReadonlyMap<string, WorkspaceFile>> };

const aWorkspace: Rule = [
  "a workspace, with read, write and list, such as workspace({ store, id })",
  (value) => ["read", "write", "list"].every((method) => typeof Object(value)[method] === "function"),
];

const aFile: Rule = [
  "{ text, revision }, or undefined",
  (value) => typeof Object(value).text === "string" && Object(value).revision != null,
];

export function workspaceFor<App>(
  given: Dynamic<Workspace, App>,
  owner: string,
): (ctx: Context<App>) => Awaitable<Workspace> {
  return perRun(given, (value) => assertValid(`The first argument of ${owner}`, value, aWorkspace));
}

/** A file with no revision is refused, since every conditional write of it would be unconditional. */
export async function readFile(files: Workspace, path: string): Promise<WorkspaceFile | undefined> {
  const file = (await files.read(path)) ?? undefined;
  if (file !== undefined) assertValid("What a workspace's read() gives", file, aFile);
  return file;
}

/** A reader for many files in a row. */
export async function readerOf(files: Workspace): Promise<(path: string) => Awaitable<WorkspaceFile | undefined>> {
  const all = await (files.read as BulkReader).all?.();
  return (path) => (all ? all.get(path) : readFile(files, path));
}

/** Writes what `change` makes of a file's text. After losing to another writer, it starts again from the new text. */
export async function updateFile(
  files: Workspace,
  path: string,
  signal: AbortSignal,
  change: (text: string | undefined) => Awaitable<string>,
): Promise<void> {
  for (let tries = 0; tries < MAX_TRIES; tries++) {
    if (tries > 1) await new Promise((done) => setTimeout(done, Math.random() * Math.min(2 ** tries, MAX_BACKOFF_MS)));
    const old = await readFile(files, path);
    const text = await change(old?.text);
    if (text === old?.text) return;
    signal.throwIfAborted();
    try {
      if ((await files.write(path, text, { ifRevision: old?.revision ?? null })) !== false) return;
    } catch (error) {
      if (Object(error).code !== "conflict") throw error;
    }
  }
  throw new Error(`others kept changing "${path}", so nothing was written. Try again`);
}
