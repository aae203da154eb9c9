import type { Endpoint } from "../provider/index.ts";

/** Google's own listings give a name as `models/NAME`. */
export const bareName = (name: string): string => name.replace(/^models\//, "");

export function endpointOf(
  name: string,
  method: string,
  baseURL = "https://generativelanguage.googleapis.com/v1beta",
): Endpoint {
  return {
    baseURL,
    path: `/models/${encodeURIComponent(bareName(name))}:${method}`,
    needsKey: /^[^?]*\.googleapis\.com[^?]*$/.test(baseURL),
    headers: (key) => ({ "x-goog-api-key": key }),
  };
}
