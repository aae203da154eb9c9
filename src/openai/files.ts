// The files that each endpoint takes, from OpenAI's guides to file, image and audio inputs.
import type { FileSupport } from "../provider/index.ts";
import type { Quirks } from "./servers.ts";

const IMAGES = /^image\/(png|jpeg|gif|webp)/;
const PDF = /^application\/pdf/;
const OFFICE = /^application\/(msword|rtf|vnd\.(openxmlformats-officedocument|ms-(excel|powerpoint)|oasis.*\.text))/;
const AUDIO = /^audio\/((x-)?wav|mpeg|mp3)/;

function anyOf(...patterns: (RegExp | false | undefined)[]): RegExp {
  return new RegExp(patterns.flatMap((pattern) => (pattern ? pattern.source : [])).join("|"));
}

export function chatFiles({ images = IMAGES, pdf, audio }: Quirks, model: string): FileSupport {
  const hears = audio || /audio|voxtral|omni/i.test(model);
  return { inline: anyOf(images, pdf && PDF, hears && AUDIO), remote: images };
}

export function responsesFiles({ images = IMAGES, pdf, openai }: Quirks): FileSupport {
  const types = anyOf(images, pdf && PDF, openai && OFFICE);
  return { inline: types, remote: types };
}
