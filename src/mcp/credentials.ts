import { AgentError, type Context } from "../core/index.ts";
import { assertValid, rules } from "../extension/index.ts";
import { messageOf } from "./failure.ts";
import { plainHeaders, type ServerConfig } from "./options.ts";
import type { Redactor } from "./redact.ts";

/** The headers that the options `token` and `headers` give for one run. */
export interface Credentials {
  readonly current: () => Promise<Headers>;
  /** Asks for new ones after the server has refused `refused`. False if they are fixed, so that a retry is useless. */
  readonly refresh: (refused: Promise<Headers>) => boolean;
}

export function createCredentials(config: ServerConfig, ctx: Context, redactor: Redactor): Credentials {
  let headers: Promise<Headers> | undefined;
  return {
    current: () => (headers ??= askForHeaders(config, ctx, redactor, false)),
    refresh(refused) {
      if (typeof config.token !== "function" && typeof config.headers !== "function") return false;
      // Requests that were refused together share one refresh, since a refresh token may be good only once.
      if (headers === refused) {
        headers = askForHeaders(config, ctx, redactor, true);
        headers.catch(() => {
          headers = refused;
        });
      }
      return true;
    },
  };
}

async function askForHeaders(
  { token, headers }: ServerConfig,
  ctx: Context,
  redactor: Redactor,
  refresh: boolean,
): Promise<Headers> {
  let bearer: string;
  let extra: Readonly<Record<string, string>>;
  try {
    bearer = (typeof token === "function" ? await token(ctx, { refresh }) : token) ?? "";
    extra = (typeof headers === "function" ? await headers(ctx, { refresh }) : headers) ?? {};
  } catch (error) {
    if (error instanceof AgentError && error.public) throw error;
    throw new AgentError("hook", `The token or headers function of mcp() threw: ${redactor.redact(messageOf(error))}`);
  }
  assertValid("The token of mcp()", bearer, rules.string);
  assertValid("The headers of mcp()", extra, plainHeaders);
  Object.values(extra).forEach(redactor.addValue);
  return withToken(extra, bearer, redactor);
}

/** A copy of the headers, with the token if there is one. The runtime's own error would quote a bad value. */
export function withToken(headers: HeadersInit, token: string | undefined, redactor: Redactor): Headers {
  const bare = token?.trim().replace(/^Bearer\s+/i, "");
  if (bare) redactor.addToken(bare);
  try {
    const all = new Headers(headers);
    if (bare) all.set("authorization", `Bearer ${bare}`);
    return all;
  } catch {
    const message = "The token or a header of mcp() holds a character that HTTP forbids, such as a line break.";
    throw new AgentError("config", message);
  }
}
