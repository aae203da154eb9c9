import { AgentError, type Entry } from "../../core/index.ts";
import { commonEnds } from "../text.ts";

export interface StoredFile {
  readonly text: string;
  readonly revision: string;
}

/** The files as the first `length` entries of a log leave them. It never changes, so requests can share it. */
export interface Snapshot {
  readonly length: number;
  readonly lastId?: string;
  readonly files: ReadonlyMap<string, StoredFile>;
}

/** Takes `remove` UTF-16 units out at `at`, and puts `text` there. */
type Splice = { readonly at: number; readonly remove: number; readonly text: string };

export type Change =
  | { readonly type: "write"; readonly path: string; readonly text: string }
  | ({ readonly type: "edit"; readonly path: string; readonly base: string } & Splice)
  | { readonly type: "delete"; readonly path: string };

/**
 * The stored format. `workspace` is its version, and `id` the file's new revision. It has no `v`, so a session that is
 * given the same id refuses the log.
 */
export type WorkspaceEntry = Change & { readonly workspace: 1; readonly id: string };

/** A file during a replay. It is kept in pieces, so that an edit does not copy the whole text. */
type Draft = { readonly pieces: readonly string[]; readonly revision: string };

const MAX_PIECES = 256;

export function emptySnapshot(): Snapshot {
  return { length: 0, files: new Map() };
}

/** The change that gives a file this text. Of an existing file, it holds only the stretch that differs. */
export function changeTo(path: string, old: StoredFile | undefined, text: string): Change {
  if (!old) return { type: "write", path, text };
  const { head, tail } = commonEnds(old.text, text);
  const splice = { at: head, remove: old.text.length - head - tail, text: text.slice(head, text.length - tail) };
  return { type: "edit", path, base: old.revision, ...splice };
}

/** The snapshot after these further entries of the log `id`. */
export function advance(snapshot: Snapshot, entries: readonly Entry[], id: string): Snapshot {
  if (entries.length === 0) return snapshot;
  const files = new Map(snapshot.files);
  const drafts = new Map<string, Draft>();
  for (const [index, given] of entries.entries()) {
    const entry = readEntry(given, snapshot.length + index, id);
    const { path, id: revision } = entry;
    if (entry.type === "delete") {
      files.delete(path);
      drafts.delete(path);
    } else if (entry.type === "write") {
      drafts.set(path, { pieces: [entry.text], revision });
    } else {
      const file = files.get(path);
      const old = drafts.get(path) ?? (file && { pieces: [file.text], revision: file.revision });
      // Another base means that the log was deleted and begun again under the writer. Its edit went with the old log.
      if (old?.revision === entry.base) drafts.set(path, { pieces: spliced(old.pieces, entry), revision });
    }
  }
  for (const [path, { pieces, revision }] of drafts)
    files.set(path, Object.freeze({ text: pieces.join(""), revision }));
  return { length: snapshot.length + entries.length, lastId: entries.at(-1)?.id as string, files };
}

function spliced(pieces: readonly string[], { at, remove, text }: Splice): string[] {
  const before: string[] = [];
  const after: string[] = [];
  let start = 0;
  for (const piece of pieces) {
    if (start < at) before.push(piece.slice(0, at - start));
    if (start + piece.length > at + remove) after.push(piece.slice(Math.max(at + remove - start, 0)));
    start += piece.length;
  }
  const all = [...before, text, ...after];
  return all.length > MAX_PIECES ? [all.join("")] : all;
}

function readEntry(entry: Entry, position: number, id: string): WorkspaceEntry {
  const fault = faultIn(Object(entry));
  if (fault) throw new AgentError("store", `Entry ${position} of workspace ${JSON.stringify(id)} ${fault}`);
  return entry as WorkspaceEntry;
}

function faultIn({ workspace, id, type, path, text, base, at, remove }: Entry): string | undefined {
  if (typeof workspace !== "number") {
    return "belongs to something else, such as a session. Give the workspace an id or a store of its own.";
  }
  if (workspace > 1) return "was written by a later release. Upgrade isolane.";
  const areStrings = (...values: unknown[]): boolean => values.every((value) => typeof value === "string");
  const isCount = (value: unknown): boolean => Number.isInteger(value) && (value as number) >= 0;
  const isChange =
    type === "delete" ||
    (type === "write" && areStrings(text)) ||
    (type === "edit" && areStrings(text, base) && isCount(at) && isCount(remove));
  return isChange && areStrings(id, path) ? undefined : "is damaged.";
}
