import { maxIdLength } from "../session/stores/arguments.ts";
import { badRequest, Refusal } from "./replies.ts";

export function notFound(): Refusal {
  return new Refusal(404, "not-found", "There is no such route.");
}

export interface Path {
  readonly id: string;
  /** What follows the id, still percent-encoded. */
  readonly rest: string;
}

/** Splits a path into the id of a conversation or a job, and what follows it. */
export function readPath(url: string, basePath: string): Path {
  const base = `/${basePath}/`.replace(/\/+/g, "/");
  const { pathname } = new URL(url);
  const [segment, ...rest] = pathname.startsWith(base) ? pathname.slice(base.length).split("/") : [];
  if (!segment) throw new Refusal(404, "not-found", `There is no such route. Each begins with ${base}:id/.`);
  const id = decodeSegment("The id", segment);
  if (id.length > maxIdLength) throw badRequest(`An id has at most ${maxIdLength} characters.`);
  return { id, rest: rest.map((each) => `/${each}`).join("") };
}

export function decodeSegment(subject: string, segment: string): string {
  try {
    return decodeURIComponent(segment);
  } catch {
    throw badRequest(`${subject} is not properly percent-encoded.`);
  }
}
