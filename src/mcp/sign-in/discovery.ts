import {
  type AuthorizationServerMetadata,
  checkResourceAllowed,
  discoverAuthorizationServerMetadata,
  discoverOAuthProtectedResourceMetadata,
  extractWWWAuthenticateParams,
  type OAuthProtectedResourceMetadata,
} from "@modelcontextprotocol/client";
import { checkUrl } from "../url-policy.ts";
import { signInFailed } from "./errors.ts";
import { configuredClient, type SignInConfig } from "./options.ts";
import type { Needed } from "./records.ts";
import { runStep, stepFailed, tryStep } from "./requests.ts";

export interface Discovered {
  readonly metadata: AuthorizationServerMetadata;
  readonly resource: string;
  /** What the MCP server asks for, or else all that it has. */
  readonly scope: string | undefined;
}

/** Servers are inconsistent about a slash at the end of an issuer. */
export const isSameIssuer = (a: string, b: string): boolean => a.replace(/\/$/, "") === b.replace(/\/$/, "");

/** What a refusal's `WWW-Authenticate` says about signing in. */
export function challengeOf(server: URL, response: Response): Needed {
  const { scope, resourceMetadataUrl } = extractWWWAuthenticateParams(response);
  return { server: server.href, scope, resourceMetadataUrl: resourceMetadataUrl?.href };
}

/** Finds an MCP server's authorization server, and checks that a sign-in there is safe. */
export async function discover(
  config: SignInConfig,
  server: URL,
  needed: Needed | undefined,
  pinnedIssuer: string | undefined,
): Promise<Discovered> {
  const challenge = needed ?? (await askWithoutToken(config, server));
  const described = await describeResource(config, server, challenge.resourceMetadataUrl);
  // Otherwise one server could have us fetch, and then hand it, a token for another.
  if (described && !checkResourceAllowed({ requestedResource: server, configuredResource: described.resource })) {
    throw signInFailed(`${server.host} asks for a token that is meant for another server`);
  }
  const issuer = chooseIssuer(config, server, described, pinnedIssuer);
  return {
    metadata: await describeIssuer(config, issuer),
    resource: described?.resource ?? server.origin + server.pathname,
    scope: challenge.scope ?? described?.scopes_supported?.join(" "),
  };
}

function askWithoutToken(config: SignInConfig, server: URL): Promise<Needed> {
  return runStep(config, server.host, async (fetchFn) => {
    const response = await fetchFn(server, {
      method: "POST",
      headers: { "content-type": "application/json", accept: "application/json, text/event-stream" },
      body: '{"jsonrpc":"2.0","id":0,"method":"ping"}',
    });
    response.body?.cancel().catch(() => {});
    return challengeOf(server, response);
  });
}

/** `undefined` for a server of the 2025-03-26 protocol, which has no such document and is its own issuer. */
async function describeResource(
  config: SignInConfig,
  server: URL,
  resourceMetadataUrl: string | undefined,
): Promise<OAuthProtectedResourceMetadata | undefined> {
  const outcome = await tryStep(config, (fetchFn) =>
    discoverOAuthProtectedResourceMetadata(server, { resourceMetadataUrl }, fetchFn),
  );
  if (!outcome.refusal) return outcome.value;
  if (!resourceMetadataUrl && [401, 403, 404, 405].includes(outcome.refusal.status ?? 0)) return undefined;
  throw stepFailed(`the resource metadata of ${server.host}`, outcome.refusal);
}

function chooseIssuer(
  config: SignInConfig,
  server: URL,
  described: OAuthProtectedResourceMetadata | undefined,
  pinnedIssuer: string | undefined,
): string {
  const issuers = described?.authorization_servers?.length ? described.authorization_servers : [server.origin];
  const pinned = pinnedIssuer ?? configuredClient(config, server)?.issuer;
  if (!pinned) return issuers[0] as string;
  const found = issuers.find((issuer) => isSameIssuer(issuer, pinned));
  if (found) return found;
  throw signInFailed(
    `${server.host} now names another authorization server than ${new URL(pinned).host}. ` +
      (pinnedIssuer ? "If you expect that, sign out of it first" : 'The app must update its option "clients"'),
  );
}

async function describeIssuer(config: SignInConfig, issuer: string): Promise<AuthorizationServerMetadata> {
  const { host } = checkUrl(issuer, config.allow);
  // The issuer is checked below, where the error can say so.
  const metadata = await runStep(config, host, (fetchFn) =>
    discoverAuthorizationServerMetadata(issuer, { fetchFn, skipIssuerValidation: true }),
  );
  if (!metadata) throw signInFailed(`${host} offers no OAuth sign-in, as it has no authorization server metadata`);
  if (!isSameIssuer(metadata.issuer, issuer)) throw signInFailed(`the metadata of ${host} names another issuer`);
  if (!metadata.code_challenge_methods_supported?.includes("S256")) {
    throw signInFailed(`${host} does not support PKCE with S256`);
  }
  if (!metadata.response_types_supported.includes("code")) throw signInFailed(`${host} has no authorization code flow`);
  // The first is never fetched, but the user's browser is sent there.
  for (const endpoint of [metadata.authorization_endpoint, metadata.token_endpoint]) checkUrl(endpoint, config.allow);
  return metadata;
}
