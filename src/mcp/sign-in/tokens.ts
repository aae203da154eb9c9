import { extractWWWAuthenticateParams, type OAuthTokens, refreshAuthorization } from "@modelcontextprotocol/client";
import { AgentError } from "../../core/index.ts";
import type { McpAuth } from "../options.ts";
import { checkUrl } from "../url-policy.ts";
import { clientOf, forgetClient } from "./client.ts";
import { challengeOf } from "./discovery.ts";
import { signInNeeded } from "./errors.ts";
import { withLock } from "./lock.ts";
import type { SignInConfig } from "./options.ts";
import { type Account, accountKey, load, type Needed, randomId, save, type Tokens, userKey } from "./records.ts";
import { describeRefusal, mayPass, type Refusal, tryStep } from "./requests.ts";

const EARLY_MS = 30_000;

/** They are refreshed a little early, so that one does not expire on its way to the server. */
export function toTokens({ access_token, refresh_token, expires_in }: OAuthTokens): Tokens {
  const lifeMs = (expires_in ?? 0) * 1000;
  const refreshAt = lifeMs > 0 ? Date.now() + lifeMs - Math.min(EARLY_MS, lifeMs / 10) : undefined;
  return { id: randomId(), access: access_token, refresh: refresh_token, refreshAt };
}

/** Sends each request with the user's token. A refused one is sent once more, after a refresh. */
export function authFor(config: SignInConfig, user: string): McpAuth {
  return async (server, send) => {
    checkUrl(server, config.allow);
    const key = await accountKey(user, server);
    const tokens = await currentTokens(config, key);
    let response = await send(tokens?.access);
    const renewed = response.status === 401 && tokens && (await replaceTokens(config, key, tokens));
    if (renewed) {
      response.body?.cancel().catch(() => {});
      response = await send(renewed.access);
    }
    const lacksScope = response.status === 403 && extractWWWAuthenticateParams(response).error === "insufficient_scope";
    if (response.status !== 401 && !lacksScope) return response;
    response.body?.cancel().catch(() => {});
    await save<Needed>(config, userKey(user, "needed"), challengeOf(server, response));
    throw signInNeeded(server);
  };
}

async function currentTokens(config: SignInConfig, key: string): Promise<Tokens | undefined> {
  const tokens = (await load<Account>(config, key))?.tokens;
  if (!tokens?.refresh || (tokens.refreshAt ?? Infinity) > Date.now()) return tokens;
  try {
    return await replaceTokens(config, key, tokens);
  } catch (error) {
    // An early refresh that fails need not stop a token that may still be good.
    if (Date.now() < (tokens.refreshAt as number) + EARLY_MS && (error as AgentError).retryable) return tokens;
    throw error;
  }
}

/** What follows `stale`: the tokens that another request has got meanwhile, or else those of one refresh. */
async function replaceTokens(config: SignInConfig, key: string, stale: Tokens): Promise<Tokens | undefined> {
  async function ifReplaced(): Promise<Pick<Account, "tokens"> | undefined> {
    const account = await load<Account>(config, key);
    return account?.tokens?.id === stale.id ? undefined : { tokens: account?.tokens };
  }
  const renew = async (): Promise<Pick<Account, "tokens">> => (await ifReplaced()) ?? refresh(config, key, stale);
  return ((await ifReplaced()) ?? (await withLock(config, key, renew, ifReplaced))).tokens;
}

/** Stores and gives the account with new tokens, or with none if the server says that the sign-in is over. */
async function refresh(config: SignInConfig, key: string, stale: Tokens): Promise<Pick<Account, "tokens">> {
  const authority = (await load<Account>(config, key))?.authority;
  const tokens = authority && stale.refresh ? await requestTokens(config, authority, stale.refresh) : undefined;
  // Read again: if the lease has failed to keep another process out, what that one stored must not be undone.
  const account = await load<Account>(config, key);
  if (account?.tokens?.id !== stale.id) return { tokens: account?.tokens };
  await save<Account>(config, key, { ...account, tokens });
  return { tokens };
}

async function requestTokens(
  config: SignInConfig,
  authority: NonNullable<Account["authority"]>,
  refreshToken: string,
): Promise<Tokens | undefined> {
  const { metadata, resource } = authority;
  const clientInformation = clientOf(config, authority);
  const outcome = await tryStep(config, (fetchFn) =>
    refreshAuthorization(metadata.issuer, { metadata, clientInformation, refreshToken, resource, fetchFn }),
  );
  if (!outcome.refusal)
    return toTokens({ ...outcome.value, refresh_token: outcome.value.refresh_token ?? refreshToken });
  const { refusal } = outcome;
  if (refusal.code === "invalid_client") await forgetClient(config, authority);
  if (isFinal(refusal)) return undefined;
  const message = `The token could not be refreshed: ${new URL(metadata.issuer).host} ${describeRefusal(refusal)}.`;
  throw new AgentError("sign-in-failed", message, { retryable: mayPass(refusal) });
}

/** Only a plain refusal ends a sign-in. An outage, or a proxy's error page, must not cost every user theirs. */
function isFinal(refusal: Refusal): boolean {
  return !mayPass(refusal) && (refusal.code !== undefined || refusal.status === 400 || refusal.status === 401);
}
