import { configError } from "../../core/error.ts";
import type { FileStore } from "../../core/types/files.ts";
import { keyOf } from "../stores/keys.ts";
import { checkFileKey } from "./arguments.ts";
import { sha256 } from "./references.ts";

/** The part of an R2 binding that the store uses. */
export interface R2BucketLike {
  put(key: string, value: Uint8Array, options: { customMetadata: Record<string, string> }): Promise<unknown>;
  get(key: string): Promise<R2ObjectLike | null>;
  list(options: { prefix: string }): Promise<{ objects: readonly { key: string }[]; truncated: boolean }>;
  delete(keys: string[]): Promise<void>;
}

interface R2ObjectLike {
  readonly customMetadata?: Record<string, string> | undefined;
  arrayBuffer(): Promise<ArrayBuffer>;
}

export interface R2FilesOptions {
  /** What the names of its objects begin with. `isolane/` by default. */
  readonly prefix?: string;
}

/**
 * Keeps sessions' files in an R2 bucket, one object each.
 *
 * @example
 * const chat = session(assistant, { store: sqlStore(d1(env.DB)), files: r2Files(env.BUCKET), id });
 */
export function r2Files(bucket: R2BucketLike, { prefix = "isolane/" }: R2FilesOptions = {}): FileStore {
  if (typeof bucket?.put !== "function" || typeof bucket.list !== "function") {
    throw configError("r2Files needs an R2 binding, such as `env.BUCKET`. Check its name under `r2_buckets`.");
  }
  if (typeof prefix !== "string" || prefix.length > 200) {
    throw configError("`prefix` must be a string of at most 200 characters.");
  }
  // An object's name has at most 1,024 bytes, which an id can pass. And the id "a" must not be a prefix of "a/b".
  const folderOf = async (id: string) => `${prefix}${await sha256(new TextEncoder().encode(keyOf(id)))}/`;

  async function get(id: string, key: string) {
    checkFileKey(id, key);
    return bucket.get((await folderOf(id)) + key);
  }

  return {
    async put(id, key, { mediaType, bytes }) {
      checkFileKey(id, key);
      // Not as its Content-Type, with which a bucket that is made public would serve a user's HTML as a page.
      await bucket.put((await folderOf(id)) + key, bytes, { customMetadata: { mediaType } }).catch(async (error) => {
        // R2 refuses a second write to one name within a second. The first has then stored the same file.
        if (!(await get(id, key).catch(() => null))) throw error;
      });
    },

    async get(id, key) {
      const object = await get(id, key);
      if (!object) return undefined;
      const mediaType = object.customMetadata?.mediaType ?? "application/octet-stream";
      return { mediaType, bytes: new Uint8Array(await object.arrayBuffer()) };
    },

    async delete(id) {
      const folder = await folderOf(id);
      // A page of a listing has at most 1,000 objects, which is also the most that one call deletes.
      for (let more = true; more; ) {
        const { objects, truncated } = await bucket.list({ prefix: folder });
        if (objects.length > 0) await bucket.delete(objects.map(({ key }) => key));
        more = truncated;
      }
    },
  };
}
