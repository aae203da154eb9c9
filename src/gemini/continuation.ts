import type { AssistantMessage, ModelRequest } from "../core/index.ts";

// Gemini ends a long reply with CONTINUATION and a token. The same request with that token gets the rest.

/** An entry of a reply's `native.data`, and a field of the request that carries the reply on. */
export type Continuation = { readonly continuationToken?: string };

export function withContinuation(request: ModelRequest, { native }: AssistantMessage): ModelRequest & Continuation {
  const records = (native?.data ?? []) as Continuation[];
  return { ...request, ...records.findLast(({ continuationToken }) => continuationToken) };
}
