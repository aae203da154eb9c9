import type { Awaitable } from "../core/types/context.ts";
import { aFunction, assertValid, checkOptions, orFunction } from "../core/util/check.ts";
import { newId } from "../core/util/id.ts";
import { callerIn } from "../server/authorize.ts";
import { CustomRefusal, Refusal, reporter } from "../server/replies.ts";
import { Html, html } from "./html.ts";
import { aLogCount, aLogStore } from "./options.ts";
import { frame, problemPage, type Reply } from "./pages/parts.ts";
import { DEFAULT_MAX_LOGS, route } from "./routes.ts";
import { STYLE } from "./style.ts";
import type { Logs } from "./trace/read.ts";

/** The options of `inspector()`. */
export interface InspectorOptions<Env = unknown, Caller = unknown> {
  /** Any store. Only its `read` and `list` are used. A function is called for each request that is let in. */
  readonly store: Logs | ((env: Env, caller: Caller | undefined) => Logs);
  /**
   * Only `true` or `{ caller }` opens the inspector, and then to every log in the store. A `Response` with a status of
   * 300 or above, such as a redirect to sign in, is sent as it is.
   */
  readonly authorize: (
    request: Request,
    context: { readonly env: Env },
  ) => Awaitable<{ readonly caller?: Caller } | Response | boolean | null | undefined>;
  /** How many logs one request may read, for totals or a filtered list. Default 400. */
  readonly maxLogs?: number;
}

/**
 * Makes a handler that serves read-only pages over a store's conversations and jobs. Mount it at any path.
 *
 * @example
 * const inspect = inspector({ store, authorize: (request) => isStaff(request) });
 * app.get("/inspector", (c) => inspect(c.req.raw));
 */
export function inspector<Env = unknown, Caller = unknown>(
  given: InspectorOptions<Env, Caller>,
): (request: Request, env?: Env) => Promise<Response> {
  const rules = { store: orFunction(aLogStore), authorize: aFunction, maxLogs: aLogCount };
  checkOptions("the options of inspector()", given, rules, ["store"]);
  const options = { ...given };
  return async (request, env) => {
    const reply = await replyTo(request, env as Env, options).catch(refusalOf);
    if (reply instanceof Response) return reply;
    const response = toResponse(reply);
    return request.method === "HEAD" ? new Response(null, response) : response;
  };
}

async function replyTo<Env, Caller>(
  request: Request,
  env: Env,
  options: InspectorOptions<Env, Caller>,
): Promise<Reply> {
  const { store, authorize, maxLogs = DEFAULT_MAX_LOGS } = options;
  if (!authorize)
    return problemPage(403, "The inspector is closed", 'Give inspector() the option "authorize" to open it.');
  const caller = callerIn(await authorize(request, { env }), "read") as Caller | undefined;
  if (request.method !== "GET" && request.method !== "HEAD") {
    return problemPage(405, "The inspector only reads", "It takes GET and HEAD.");
  }
  const logs = typeof store === "function" ? store(env, caller) : store;
  assertValid('What "store" returns', logs, aLogStore);
  return route(logs, new URL(request.url).searchParams, maxLogs);
}

/** Whoever asks may be anyone here, so the error's own words go only to the server's log. */
function refusalOf(error: unknown): Reply | Response {
  if (error instanceof CustomRefusal) return (error as CustomRefusal).response;
  if (error instanceof Refusal) return problemPage(403, "The inspector is closed", "You do not have access to it.");
  reporter(undefined)(error);
  return problemPage(500, "The inspector could not open", "The server's log has the reason.");
}

function toResponse(reply: Reply): Response {
  const nonce = newId();
  const headers = {
    // The pages have no script, so even a slip in the escaping could run none, and could load nothing.
    "content-security-policy": `default-src 'none'; style-src 'nonce-${nonce}'; form-action 'self'; base-uri 'none'; frame-ancestors 'self'`,
    "cache-control": "no-store",
    "referrer-policy": "no-referrer",
    "x-content-type-options": "nosniff",
    allow: "GET, HEAD",
  };
  if ("json" in reply) {
    const asFile = {
      "content-type": "application/json",
      "content-disposition": `attachment; filename="${reply.filename}"`,
    };
    return new Response(JSON.stringify(reply.json, undefined, 2), { headers: { ...headers, ...asFile } });
  }
  const page = html`<!doctype html><html lang="en"><head><meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">
<meta name="color-scheme" content="light dark"><meta name="robots" content="noindex"><title>${reply.title} · isolane inspector</title>
<style nonce="${nonce}">body{margin:0}.inspector{min-height:100vh}${new Html(STYLE)}</style></head><body>${frame(reply)}</body></html>`;
  return new Response(page.markup, {
    status: reply.status,
    headers: { ...headers, "content-type": "text/html; charset=utf-8" },
  });
}
