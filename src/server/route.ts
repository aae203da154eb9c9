import { maxIdLength } from "../session/stores/arguments.ts";
import { badRequest, Refusal } from "./replies.ts";

export function notFound(): Refusal {
  return new Refusal(404, "not-found", "There is no such route.");
}

/** Splits a path into the conversation's id and what follows it. */
export function readPath(url: string, basePath: string): { id: string; rest: string } {
  const base = `/${basePath}/`.replace(/\/+/g, "/");
  const { pathname } = new URL(url);
  const [segment, ...rest] = pathname.startsWith(base) ? pathname.slice(base.length).split("/") : [];
  if (!segment) throw new Refusal(404, "not-found", `There is no such route. Each begins with ${base}:id/.`);
  let id: string;
  try {
    id = decodeURIComponent(segment);
  } catch {
    throw badRequest("The conversation's id is not properly percent-encoded.");
  }
  if (id.length > maxIdLength) throw badRequest(`A conversation's id has at most ${maxIdLength} characters.`);
  return { id, rest: rest.map((each) => `/${each}`).join("") };
}
