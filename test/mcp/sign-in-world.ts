import { createHash } from "node:crypto";
import { agent } from "isolane";
import { mcp, mcpSignIn } from "isolane/mcp";
import { text } from "./official.ts";
import { calling, roughServer } from "./support.ts";

export const SERVER = "https://tools.example.com/mcp";
export const ISSUER = "https://id.example.com";
export const RESOURCE_METADATA = "https://tools.example.com/.well-known/oauth-protected-resource/mcp";
export const ISSUER_METADATA = `${ISSUER}/.well-known/oauth-authorization-server`;
export const TOKEN = `${ISSUER}/token`;
const redirectUrl = "https://app.example.com/callback";

/**
 * An MCP server and its authorization server behind a mock `fetch`, which sends nothing anywhere. A code and a refresh
 * token are good once. A test changes `resource`, `metadata` or `routes` to make them misbehave.
 */
export function world(options = {}) {
  const requests: { url: string; init: any }[] = [];
  const codes = new Map<string, { user: string; challenge: string | null }>();
  const [access, refresh] = [new Map<string, string>(), new Map<string, string>()];
  const resource: any = { resource: SERVER, authorization_servers: [ISSUER], scopes_supported: ["read"] };
  const metadata: any = {
    issuer: ISSUER,
    authorization_endpoint: `${ISSUER}/authorize`,
    token_endpoint: TOKEN,
    registration_endpoint: `${ISSUER}/register`,
    response_types_supported: ["code"],
    code_challenge_methods_supported: ["S256"],
    authorization_response_iss_parameter_supported: true,
  };
  let issued = 0;

  function token({ body }) {
    const code = codes.get(body.get("code"));
    const proof = createHash("sha256")
      .update(body.get("code_verifier") ?? "")
      .digest("base64url");
    const user = code?.challenge === proof ? code.user : refresh.get(body.get("refresh_token"));
    codes.delete(body.get("code"));
    refresh.delete(body.get("refresh_token"));
    if (!user) return Response.json({ error: "invalid_grant", error_description: String(body) }, { status: 400 });
    access.set(`secret-access-${++issued}`, user);
    refresh.set(`secret-refresh-${issued}`, user);
    const tokens = { access_token: `secret-access-${issued}`, refresh_token: `secret-refresh-${issued}` };
    return Response.json({ ...tokens, token_type: "Bearer", expires_in: 3600 });
  }

  const userOf = (init) => access.get(new Headers(init.headers).get("authorization")?.slice(7) ?? "");
  const hooks: { onCall?: (init) => unknown } = {};
  const tools = roughServer({ "tools/call": async (_, init) => (await hooks.onCall?.(init)) ?? text(userOf(init)!) });
  const routes: Record<string, (init: any) => Response | Promise<Response>> = {
    [SERVER]: (init) => (userOf(init) ? tools.options.fetch(SERVER, init) : refusal(401)),
    [RESOURCE_METADATA]: () => Response.json(resource),
    [ISSUER_METADATA]: () => Response.json(metadata),
    [`${ISSUER}/register`]: ({ body }) => Response.json({ ...JSON.parse(body), client_id: "registered" }),
    [TOKEN]: token,
  };
  async function fetch(url: string, init) {
    requests.push({ url, init });
    return routes[url]?.(init) ?? new Response(null, { status: 404 });
  }

  const storage = new Map<string, string>();
  /** Each stands for one process. */
  const newSignIn = (more = {}) => mcpSignIn({ storage, redirectUrl, fetch, ...options, ...more });
  const signIn = newSignIn();

  /** What the user does on the authorization server's page. Gives the callback's URL. */
  function approve(address: string, user: string) {
    const query = new URL(address).searchParams;
    const code = `secret-code-${++issued}`;
    codes.set(code, { user, challenge: query.get("code_challenge") });
    return `${redirectUrl}?${new URLSearchParams({ code, state: query.get("state")!, iss: metadata.issuer })}`;
  }
  const begin = (user = "ann") => signIn.start(user, { server: SERVER });
  const enter = async (user = "ann") => signIn.finish(user, approve(await begin(user), user));
  const middleware = (own = signIn, more = {}) =>
    mcp<any>({ url: SERVER, fetch, auth: ({ app }) => own.auth(app), ...more });
  const run = (user = "ann", own = signIn, more = {}) =>
    agent({ model: calling("pay"), middleware: [middleware(own)] }).run("go", { app: user, ...more });
  const sentTo = (url: string) => requests.filter((each) => each.url === url);
  const refreshes = () => sentTo(TOKEN).filter(({ init }) => init.body.has("refresh_token")).length;

  return {
    ...{ signIn, newSignIn, storage, approve, begin, enter, middleware, run },
    ...{ access, refresh, resource, metadata, routes, hooks, requests, sentTo, refreshes, count: tools.count },
  };
}

export const refusal = (status: number, parameters = `resource_metadata="${RESOURCE_METADATA}"`) =>
  new Response(null, { status, headers: { "www-authenticate": `Bearer ${parameters}` } });
