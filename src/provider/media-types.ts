import type { FilePart } from "../core/types/messages.ts";

/** How each format begins, in hexadecimal. Providers check the bytes, so these outrank a file's label. */
const signatures: Readonly<Record<string, RegExp>> = {
  "image/png": /^89504e47/,
  "image/jpeg": /^ffd8ff/,
  "image/gif": /^474946383[79]61/,
  "image/webp": /^52494646.{8}57454250/,
  "image/heic": /^.{8}66747970(686569|6d696631)/,
  "image/avif": /^.{8}66747970617669/,
  "image/bmp": /^424d.{8}0{8}/,
  "image/tiff": /^(49492a00|4d4d002a)/,
  "application/pdf": /^255044462d/,
  "audio/wav": /^52494646.{8}57415645/,
  "audio/mpeg": /^(4944330[234]|fff[23b])/,
};

const ZIP = /^504b0304/;
const OFFICE = "application/vnd.openxmlformats-officedocument.";

/** Office files are all zip archives, so only the name tells them apart. */
const officeTypes = new Map([
  ["docx", `${OFFICE}wordprocessingml.document`],
  ["xlsx", `${OFFICE}spreadsheetml.sheet`],
  ["pptx", `${OFFICE}presentationml.presentation`],
]);

const aliases = new Map([
  ["image/jpg", "image/jpeg"],
  ["audio/mp3", "audio/mpeg"],
  ["audio/x-wav", "audio/wav"],
]);

/** A file's bytes in base64, or `undefined` if its URL holds none. */
export function base64Of({ url }: FilePart): string | undefined {
  return /^data:[^,]*;base64,./.test(url) ? url.slice(url.indexOf(",") + 1) : undefined;
}

function firstBytes(base64: string): string {
  const start = /^([a-z\d+/]{4}){0,4}/i.exec(base64)?.[0] ?? "";
  return Array.from(atob(start), (byte) => byte.charCodeAt(0).toString(16).padStart(2, "0")).join("");
}

/** What a file is: by its first bytes where they tell, and else by its label, in the usual spelling. */
export function mediaTypeOf(file: FilePart): string {
  const label = file.mediaType.replace(/;.*/, "").trim().toLowerCase();
  const start = firstBytes(base64Of(file) ?? "");
  if (ZIP.test(start)) {
    const extension = file.name?.split(".").at(-1)?.toLowerCase() ?? "";
    return officeTypes.get(extension) ?? (/^application\/(vnd\.o|epub)/.test(label) ? label : "application/zip");
  }
  return Object.keys(signatures).find((type) => signatures[type]?.test(start)) ?? aliases.get(label) ?? label;
}

/** False for the types that are never text. Browsers label `.ts` files as `video/mp2t`, and `.csv` files as Excel's. */
export function mayBeText(mediaType: string): boolean {
  return !/^(image\/(?!svg)|audio\/|video\/(?!mp2t|vnd\.dlna)|application\/(pdf|zip|msword|vnd\.o))/.test(mediaType);
}
