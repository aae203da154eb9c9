import type { Awaitable } from "../../extension/index.ts";

/** Any value that changes with each write of a file: a counter, a hash or an ETag. */
export type Revision = string | number;

export interface WorkspaceFile {
  readonly text: string;
  readonly revision: Revision;
}

export interface WriteOptions {
  /** Write only if the file is at this revision or, with `null`, only if there is no such file. */
  readonly ifRevision?: Revision | null | undefined;
}

/** Text files by path. `workspace()` makes one on a `Store`, and your own may be as little as one column of a table. */
export interface Workspace {
  /** `undefined` if there is no such file. */
  read(path: string): Awaitable<WorkspaceFile | undefined>;
  /** If `ifRevision` does not hold, it writes nothing, and gives `false` or throws an error with the code `conflict`. */
  write(path: string, text: string, options?: WriteOptions): Awaitable<unknown>;
  /** The paths that begin with `prefix`. */
  list(prefix?: string): Awaitable<readonly string[]>;
  /** No tool deletes a file, so your own workspace need not have it. */
  delete?(path: string): Awaitable<unknown>;
}
