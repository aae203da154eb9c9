// The authorization code flow: the way to the authorization server's page, and the way back.
import { exchangeAuthorization, startAuthorization } from "@modelcontextprotocol/client";
import type { Json } from "../../core/index.ts";
import { clientOf, forgetClient, obtainClient } from "./client.ts";
import { type Discovered, discover, isSameIssuer } from "./discovery.ts";
import { knownCode, signInFailed } from "./errors.ts";
import { withLock } from "./lock.ts";
import type { SignInConfig } from "./options.ts";
import {
  type Account,
  type Attempt,
  type Authority,
  digestOf,
  load,
  type Needed,
  randomId,
  save,
  type Tokens,
  userKey,
} from "./records.ts";
import { stepFailed, tryStep } from "./requests.ts";
import { toTokens } from "./tokens.ts";

const ATTEMPT_MS = 600_000;
/** For one user and one server, as from several tabs. */
const MAX_ATTEMPTS = 5;

const isOpen = ({ expiresAt }: Attempt): boolean => expiresAt > Date.now();

export async function startSignIn(
  config: SignInConfig,
  user: string,
  server: URL,
  options: { readonly scope?: string; readonly data?: Json },
): Promise<string> {
  const serverId = await digestOf(server.href);
  const key = userKey(user, serverId);
  const earlier = (await load<Account>(config, key))?.authority;
  const needed = await load<Needed>(config, userKey(user, "needed"));
  const found = await discover(
    config,
    server,
    needed?.server === server.href ? needed : undefined,
    earlier?.metadata.issuer,
  );
  const { metadata, resource } = found;
  const scope = options.scope ?? scopeFor(found, earlier);
  const authority = { metadata, resource, scope, client: await obtainClient(config, { metadata, scope, resource }) };

  // The callback has only `state` to find the account by.
  const state = `${serverId}.${randomId()}`;
  const { redirectUrl } = config;
  const clientInformation = clientOf(config, authority);
  const { authorizationUrl, codeVerifier } = await startAuthorization(metadata.issuer, {
    metadata,
    clientInformation,
    redirectUrl,
    scope,
    state,
    resource,
  });
  const attempt = {
    state,
    codeVerifier,
    redirectUrl,
    authority,
    data: options.data,
    expiresAt: Date.now() + ATTEMPT_MS,
  };
  await withLock(config, key, async () => {
    const account = await load<Account>(config, key);
    const attempts = [...(account?.attempts ?? []).filter(isOpen), attempt].slice(-MAX_ATTEMPTS);
    await save<Account>(config, key, { ...account, server: server.href, attempts });
  });
  return authorizationUrl.href;
}

/** With what was asked for before, so that getting one more scope loses no other. */
function scopeFor({ scope, metadata }: Discovered, earlier: Authority | undefined): string | undefined {
  const scopes = new Set(`${earlier?.scope ?? ""} ${scope ?? ""}`.split(" ").filter(Boolean));
  // OpenID providers give no refresh token without it. Alone, it would replace the server's default scopes.
  if (scopes.size > 0 && metadata.scopes_supported?.includes("offline_access")) scopes.add("offline_access");
  return [...scopes].join(" ") || undefined;
}

export async function finishSignIn(
  config: SignInConfig,
  user: string,
  query: URLSearchParams,
): Promise<{ server: string; data: Json | undefined }> {
  const unknown = "it was not begun by this user, has been used, or took more than ten minutes. Start it again";
  if (["state", "code", "iss"].some((name) => query.getAll(name).length > 1)) {
    throw signInFailed("the callback repeats a parameter");
  }
  const state = query.get("state") ?? "";
  const serverId = /^([\da-f]{32})\./.exec(state)?.[1];
  if (!serverId) throw signInFailed(unknown);
  const key = userKey(user, serverId);

  const finished = await withLock(config, key, async () => {
    const stored = await load<Account>(config, key);
    const attempt = stored?.attempts?.find((each) => each.state === state && isOpen(each));
    if (!stored || !attempt) throw signInFailed(unknown);
    // It is used up whatever comes of it.
    const account = { ...stored, attempts: stored.attempts?.filter((each) => each !== attempt && isOpen(each)) };
    await save<Account>(config, key, account);
    checkCallback(query, attempt.authority, account.authority);
    const tokens = await exchangeCode(config, attempt, query);
    await save<Account>(config, key, { ...account, authority: attempt.authority, tokens });
    return { server: account.server, data: attempt.data };
  });
  await clearNeeded(config, user, finished.server);
  return finished;
}

export async function clearNeeded(config: SignInConfig, user: string, server: string): Promise<void> {
  const key = userKey(user, "needed");
  if ((await load<Needed>(config, key))?.server === server) await save(config, key, undefined);
}

/** The issuer is checked first, as RFC 9207 asks: a code from another server must not reach this one's token endpoint. */
function checkCallback(query: URLSearchParams, { metadata }: Authority, pinned: Authority | undefined): void {
  const { host } = new URL(metadata.issuer);
  const issuer = query.get("iss");
  const isExpected =
    issuer === null ? !metadata.authorization_response_iss_parameter_supported : issuer === metadata.issuer;
  if (!isExpected) throw signInFailed(`the answer does not come from ${host}, where it was begun`);
  if (pinned && !isSameIssuer(pinned.metadata.issuer, metadata.issuer)) {
    throw signInFailed(`it was begun at ${host}, and you have signed in at another authorization server since`);
  }
  const error = query.get("error");
  if (error === "access_denied") throw signInFailed(`it was declined at ${host}`);
  if (error !== null) throw signInFailed(`${host} refused it (${knownCode(error) ?? "an unknown error"})`);
  if (!query.get("code")) throw signInFailed(`${host} sent no code`);
}

async function exchangeCode(config: SignInConfig, attempt: Attempt, query: URLSearchParams): Promise<Tokens> {
  const { authority, codeVerifier, redirectUrl } = attempt;
  const { metadata, resource } = authority;
  const { host } = new URL(metadata.issuer);
  const request = {
    metadata,
    resource,
    codeVerifier,
    clientInformation: clientOf(config, authority),
    authorizationCode: query.get("code") as string,
    iss: query.get("iss") ?? undefined,
    redirectUri: redirectUrl,
  };
  const outcome = await tryStep(config, (fetchFn) => exchangeAuthorization(metadata.issuer, { ...request, fetchFn }));
  if (outcome.refusal?.code === "invalid_client") await forgetClient(config, authority);
  if (outcome.refusal) throw stepFailed(host, outcome.refusal);
  return toTokens(outcome.value);
}
