import type { FilePart } from "../core/types/messages.ts";
import type { Transport } from "./transport.ts";

/** A blob URL has the page's origin, so any type that a browser might run as a page is made a download. */
const INERT_TYPE = /^(image\/(png|jpeg|gif|webp|avif)|(audio|video)\/[\w.-]+|application\/pdf|text\/plain)$/;

/** URLs for the files of one chat. Each reference is fetched once. */
export function fileUrls(transport: Transport) {
  const urls = new Map<string, Promise<string | undefined>>();

  async function load(file: FilePart): Promise<string | undefined> {
    const found = await transport.readFile(file).catch(() => undefined);
    if (!found) urls.delete(file.url);
    if (typeof found !== "object") return found;
    const type = INERT_TYPE.test(file.mediaType) ? file.mediaType : "application/octet-stream";
    return URL.createObjectURL(new Blob([found as BlobPart], { type }));
  }

  return {
    async get(file: Pick<FilePart, "url" | "mediaType">): Promise<string | undefined> {
      if (/^(data|https?):/i.test(file.url)) return file.url;
      if (!urls.has(file.url)) urls.set(file.url, load({ ...file, type: "file" }));
      return urls.get(file.url);
    },
    revoke(): void {
      for (const url of urls.values()) void url.then((each) => each?.startsWith("blob:") && URL.revokeObjectURL(each));
      urls.clear();
    },
  };
}
