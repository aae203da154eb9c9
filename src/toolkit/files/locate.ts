import { readFile } from "../workspace/access.ts";
import { normalPath, normalPrefix } from "../workspace/path.ts";
import type { Workspace, WorkspaceFile } from "../workspace/types.ts";

const MAX_SUGGESTIONS = 20;

/** The file that the model means. A host's own workspace may spell its name in decomposed Unicode, as macOS does. */
export async function locate(files: Workspace, given: string): Promise<{ path: string; file?: WorkspaceFile }> {
  const normal = normalPath(given);
  for (const path of new Set([normal, normal.normalize("NFD")])) {
    const file = await readFile(files, path);
    if (file) return { path, file };
  }
  return { path: normal };
}

/** Sorted, in either Unicode spelling. */
export async function pathsUnder(files: Workspace, given: string): Promise<string[]> {
  const prefix = normalPrefix(given);
  const lists = await Promise.all([...new Set([prefix, prefix.normalize("NFD")])].map((each) => files.list(each)));
  return [...new Set(lists.flat())].filter((path) => path.normalize().startsWith(prefix)).sort();
}

/** The error lists some files that there are, with those of the same name first. */
export async function noSuchFile(files: Workspace, path: string): Promise<Error> {
  const nameOf = (each: string): string => each.slice(each.lastIndexOf("/") + 1).toLowerCase();
  const paths = await pathsUnder(files, "");
  const alike = paths.filter((each) => nameOf(each) === nameOf(path));
  const shown = [...new Set([...alike, ...paths])].slice(0, MAX_SUGGESTIONS);
  const more = paths.length > shown.length ? `, and ${paths.length - shown.length} more` : "";
  return new Error(`there is no file "${path}". The files are: ${shown.join(", ") || "none"}${more}`);
}
