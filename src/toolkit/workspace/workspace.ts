import { AgentError, type Store } from "../../core/index.ts";
import { assertValid, checkOptions, type Rule, rules } from "../../extension/index.ts";
import type { BulkReader } from "./access.ts";
import { WorkspaceLog } from "./log.ts";
import { normalPath, normalPrefix } from "./path.ts";
import { changeTo, type StoredFile } from "./snapshot.ts";
import type { Workspace, WriteOptions } from "./types.ts";

/** The options of `workspace`. */
export interface WorkspaceOptions {
  readonly store: Store;
  /** The id of the one log that holds all its files. No session on the store may have the same. */
  readonly id: string;
}

/** What `workspace()` gives. */
export interface StoredWorkspace extends Workspace {
  read(path: string): Promise<StoredFile | undefined>;
  /** Gives the new revision. If `ifRevision` does not hold, it rejects with the code `conflict`. */
  write(path: string, text: string, options?: WriteOptions): Promise<{ readonly revision: string }>;
  /** Sorted. */
  list(prefix?: string): Promise<string[]>;
  /** False if there was no such file. Its text stays in the log, until `store.delete(id)`. */
  delete(path: string): Promise<boolean>;
}

const aStore: Rule = [
  "a store, such as memoryStore()",
  (value) => typeof Object(value).read === "function" && typeof Object(value).append === "function",
];
const anId: Rule = [
  "a string of 1 to 512 characters",
  (value) => typeof value === "string" && /^.{1,512}$/s.test(value),
];
const aRevision: Rule = [
  "a revision that read() gave, or null",
  (value) => value === null || typeof value !== "object",
];

/**
 * Text files in one log of a store. Any number of these, in any process, may stand for one id.
 *
 * @example
 * const docs = workspace({ store, id: "docs/acme" });
 * await docs.write("plan.md", "# Plan\n");
 */
export function workspace(options: WorkspaceOptions): StoredWorkspace {
  checkOptions("the options of workspace()", options, { store: aStore, id: anId }, ["store", "id"]);
  const log = new WorkspaceLog(options.store, options.id);

  const read: StoredWorkspace["read"] & BulkReader = async (given) => {
    const path = normalPath(given);
    return (await log.latest()).files.get(path);
  };
  read.all = async () => (await log.latest()).files;

  return {
    read,

    async write(given, text, conditions = {}) {
      const path = normalPath(given);
      assertValid("A file's text", text, rules.string);
      checkOptions("the options of write()", conditions, { ifRevision: aRevision });
      const { ifRevision } = conditions;
      const revision = await log.commit((files) => {
        const old = files.get(path);
        if (ifRevision === undefined || ifRevision === (old?.revision ?? null)) return changeTo(path, old, text);
        throw new AgentError("conflict", `"${path}" has changed since it was read, so nothing was written.`);
      });
      return { revision: revision as string };
    },

    async list(given = "") {
      const prefix = normalPrefix(given);
      return [...(await log.latest()).files.keys()].filter((path) => path.startsWith(prefix)).sort();
    },

    async delete(given) {
      const path = normalPath(given);
      return (await log.commit((files) => (files.has(path) ? { type: "delete", path } : undefined))) !== undefined;
    },
  };
}
