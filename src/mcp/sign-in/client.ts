// Which OAuth client this app is at an authorization server.
import {
  type AuthorizationServerMetadata,
  type OAuthClientInformationMixed,
  registerClient,
} from "@modelcontextprotocol/client";
import { isSameIssuer } from "./discovery.ts";
import { signInFailed } from "./errors.ts";
import { configuredClient, type SignInConfig } from "./options.ts";
import { type Authority, digestOf, load, save } from "./records.ts";
import { runStep } from "./requests.ts";

/** A server that has forgotten a client tells only the user's browser, so a registration is not reused for ever. */
const REUSE_MS = 86_400_000;

interface Registration {
  readonly client: OAuthClientInformationMixed;
  readonly reuseUntil: number;
}

/** The client that a sign-in began with. */
export function clientOf(config: SignInConfig, { client, metadata, resource }: Authority): OAuthClientInformationMixed {
  if (client) return client;
  const own = configuredClient(config, resource);
  if (!own || !isSameIssuer(own.issuer, metadata.issuer)) {
    throw signInFailed(`this app no longer has a client at ${new URL(metadata.issuer).host}. Sign out and in again`);
  }
  return { client_id: own.id, ...(own.secret && { client_secret: own.secret }) };
}

const registrationKey = async (config: SignInConfig, issuer: string, scope = ""): Promise<string> =>
  `mcp/clients/${await digestOf(JSON.stringify([issuer, config.redirectUrl, scope]))}`;

/** The client to store with a new sign-in, which is registered if need be. `undefined` for one of the option `clients`. */
export async function obtainClient(
  config: SignInConfig,
  { metadata, scope, resource }: Authority,
): Promise<Authority["client"]> {
  if (configuredClient(config, resource)) return undefined;
  if (config.clientMetadataUrl && metadata.client_id_metadata_document_supported) {
    return { client_id: config.clientMetadataUrl };
  }
  const key = await registrationKey(config, metadata.issuer, scope);
  const known = await load<Registration>(config, key);
  if (known && known.reuseUntil > Date.now()) return known.client;

  const client = await register(config, metadata, scope);
  const secretEnds = (client.client_secret_expires_at || Infinity) * 1000;
  await save<Registration>(config, key, { client, reuseUntil: Math.min(Date.now() + REUSE_MS, secretEnds - REUSE_MS) });
  return client;
}

/** After an `invalid_client`, so that the next sign-in registers anew. */
export async function forgetClient(config: SignInConfig, { metadata, scope }: Authority): Promise<void> {
  await save(config, await registrationKey(config, metadata.issuer, scope), undefined);
}

function register(
  config: SignInConfig,
  metadata: AuthorizationServerMetadata,
  scope: string | undefined,
): Promise<OAuthClientInformationMixed> {
  const { host } = new URL(metadata.issuer);
  if (!metadata.registration_endpoint) {
    throw signInFailed(`${host} lets no app register itself. This app needs a client there, in the option "clients"`);
  }
  const redirect = new URL(config.redirectUrl);
  const methods = metadata.token_endpoint_auth_methods_supported;
  const refreshes = metadata.grant_types_supported?.includes("refresh_token") ?? true;
  const clientMetadata = {
    client_name: config.clientName ?? redirect.host,
    redirect_uris: [config.redirectUrl],
    // OpenID providers take a loopback address only from a native app.
    application_type: ["localhost", "127.0.0.1", "[::1]"].includes(redirect.hostname) ? "native" : "web",
    response_types: ["code"],
    grant_types: refreshes ? ["authorization_code", "refresh_token"] : ["authorization_code"],
    token_endpoint_auth_method: ["none", "client_secret_basic", "client_secret_post"].find((each) =>
      methods?.includes(each),
    ),
  };
  return runStep(config, `the registration at ${host}`, (fetchFn) =>
    registerClient(metadata.issuer, { metadata, clientMetadata, scope, fetchFn }),
  );
}
