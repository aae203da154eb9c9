import { type FilePart, repair, type ToolResult, toolResult } from "../core/index.ts";

export type FileData = Blob | ArrayBuffer | ArrayBufferView;

export function isFileData(value: unknown): value is FileData {
  return value instanceof Blob || value instanceof ArrayBuffer || ArrayBuffer.isView(value);
}

/** What the model gets for a file's bytes. A folder that was read as bytes holds mostly text, which every model takes. */
export async function readContent(given: FileData, path: string, skill: string): Promise<string | ToolResult> {
  const bytes = new Uint8Array(await new Blob([given as BlobPart]).arrayBuffer());
  const text = decode(bytes);
  if (text !== undefined) return text;

  const { type, name } = given as Partial<File>;
  // Reading the bytes as a message's content finds their media type.
  const [message] = repair([{ role: "user", content: [{ type: "file", data: bytes, mediaType: type }] }]);
  const part = message?.content[0] as FilePart;
  const file = { ...part, name: name ?? nameOf(path, part.mediaType) };
  if (!/^(text\/|application\/octet-stream)/.test(file.mediaType)) return toolResult({ content: [file] });
  const note =
    `[The file "${path}" of the skill "${skill}" cannot be read: it is neither UTF-8 text nor of a known type. ` +
    "The skill's author must save it as UTF-8 or, if it is not text, give it as a Blob with its media type]";
  // The bytes stay, for a middleware or a model of the app's own that knows what to do with them.
  return toolResult({ content: [note, file] });
}

/** Only a byte-order mark says what an encoding is. A guessed code page would misread prices and names in silence. */
function decode(bytes: Uint8Array): string | undefined {
  const mark = bytes.subarray(0, 2).join();
  const encoding = mark === "255,254" ? "utf-16le" : mark === "254,255" ? "utf-16be" : "utf-8";
  try {
    const text = new TextDecoder(encoding, { fatal: true, ignoreBOM: false }).decode(bytes);
    return text.startsWith("%PDF-") || text.includes("\0") ? undefined : text;
  } catch {
    return undefined;
  }
}

/** A provider may judge a file by its name's ending, and a path is only a key, which need not have one. */
function nameOf(path: string, mediaType: string): string {
  const name = path.slice(path.lastIndexOf("/") + 1);
  return mediaType === "application/pdf" && !/\.pdf$/i.test(name) ? `${name}.pdf` : name;
}
