import { configError } from "../core/error.ts";
import { aBoolean, checkOptions, isFunction, isString, type Rules } from "../core/util/check.ts";

/** Which pages of other origins may call the routes. */
export interface CorsOptions {
  /** The origins whose pages may call the routes: one, a list, a test, or `"*"` for any. */
  readonly origin: string | readonly string[] | ((origin: string) => boolean);
  /** Lets those pages send cookies. Not with `"*"`. */
  readonly credentials?: boolean;
}

const rules: Rules = {
  origin: ["an origin, an array of them or a function", (value) => isFunction(value) || [value].flat().every(isString)],
  credentials: aBoolean,
};

export function checkCors(cors: CorsOptions): void {
  checkOptions('"cors"', cors, rules, ["origin"]);
  if (cors.credentials && [cors.origin].flat().includes("*")) {
    throw configError(
      '"cors" with "credentials" would let any site act as your users. List the origins in place of "*".',
    );
  }
}

/** Whether the options name this origin. `"*"` names none. */
export function listsOrigin({ origin: allowed }: CorsOptions, origin: string): boolean {
  return typeof allowed === "function" ? allowed(origin) : origin !== "*" && [allowed].flat().includes(origin);
}

export function corsHeaders(cors: CorsOptions, request: Request): Record<string, string> {
  const origin = request.headers.get("origin");
  if (!origin || !([cors.origin].flat().includes("*") || listsOrigin(cors, origin))) return { vary: "origin" };
  return {
    vary: "origin",
    "access-control-allow-origin": origin,
    "access-control-expose-headers": "isolane-log, retry-after",
    ...(cors.credentials && { "access-control-allow-credentials": "true" }),
    ...(request.method === "OPTIONS" && {
      "access-control-allow-methods": "GET, POST, DELETE",
      "access-control-allow-headers": request.headers.get("access-control-request-headers") ?? "",
      "access-control-max-age": "600",
    }),
  };
}
