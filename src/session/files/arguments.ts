import { configError } from "../../core/error.ts";
import { checkId } from "../stores/arguments.ts";

export function checkFileKey(id: string, key: string): void {
  checkId(id);
  if (typeof key === "string" && /^[a-z\d-]{1,64}$/.test(key)) return;
  throw configError("A file's key must be 1 to 64 lower-case letters, digits and hyphens.");
}
