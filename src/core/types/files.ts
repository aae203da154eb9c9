/** A file's bytes, and what they are. */
export interface StoredFile {
  /** As its sender gave it: at most 255 characters of printable ASCII. */
  readonly mediaType: string;
  readonly bytes: Uint8Array;
}

/**
 * Keeps the bytes of each session's files, so that its log holds only short references. `id` is a session's id. A
 * `key` is 1 to 64 lower-case letters, digits and hyphens, and always stands for the same file.
 */
export interface FileStore {
  /** All or nothing. It may be repeated, also while the first call is still going on. */
  put(id: string, key: string, file: StoredFile): Promise<void>;
  /** `undefined` if this session has no such file. */
  get(id: string, key: string): Promise<StoredFile | undefined>;
  /** Removes all the files of a session. It may be repeated. */
  delete(id: string): Promise<void>;
  /** The most bytes of files that one model request holds. Default 12 MiB. */
  readonly maxRequestBytes?: number;
}
