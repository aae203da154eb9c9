import type * as z from "zod";
import { refusal } from "./errors.ts";

const MAX_BYTES = 64_000;

/** A small JSON body. Another site's form cannot send this content type, and so cannot act as the visitor. */
export async function readBody<T>(request: Request, schema: z.ZodType<T>): Promise<T> {
  const { headers } = request;
  if (!headers.get("content-type")?.startsWith("application/json")) {
    throw refusal(415, "unsupported-media-type", "Send the body as application/json.");
  }
  if (Number(headers.get("content-length") ?? Infinity) > MAX_BYTES) {
    throw refusal(413, "too-large", `Send a Content-Length of at most ${MAX_BYTES} bytes.`);
  }
  const parsed = schema.safeParse(await request.json().catch(() => undefined));
  if (parsed.success) return parsed.data;
  const [issue] = parsed.error.issues;
  throw refusal(400, "bad-request", `${issue?.path.join(".") || "The body"}: ${issue?.message}`);
}
