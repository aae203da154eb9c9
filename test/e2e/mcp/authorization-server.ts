import Provider from "oidc-provider";

/** A real authorization server with open registration. It rotates refresh tokens, and ends a grant when one is reused. */
export function authorizationServer(origin: string) {
  const provider = new Provider(origin, {
    scopes: ["openid", "offline_access", "tools"],
    cookies: { keys: ["only for this test"] },
    clientBasedCORS: () => true,
    rotateRefreshToken: true,
    findAccount: (_, accountId) => ({ accountId, claims: () => ({ sub: accountId }) }),
    ttl: { AccessToken: 600, RefreshToken: 600, Grant: 600, Session: 600, Interaction: 600 },
    features: {
      registration: { enabled: true },
      resourceIndicators: { getResourceServerInfo: () => ({ scope: "tools", accessTokenFormat: "opaque" }) },
    },
  });
  const grants: string[] = [];
  provider.on("grant.success", ({ oidc }) => grants.push(oidc.params.grant_type));
  provider.on("grant.error", () => grants.push("refused"));

  /** Logs in and consents on the provider's own pages, as a browser would. Gives the callback's address. */
  async function approve(address: string, login: string) {
    const cookies = new Map<string, string>();
    async function visit(url: string, body?: URLSearchParams) {
      if (new URL(url).origin !== origin) throw new Error(`Not the test's own server: ${url}`);
      const headers = { cookie: [...cookies.values()].join("; ") };
      const response = await fetch(url, { method: body ? "POST" : "GET", body, headers, redirect: "manual" });
      for (const cookie of response.headers.getSetCookie()) cookies.set(cookie.split("=")[0], cookie.split(";")[0]);
      const page = await response.text();
      const location = response.headers.get("location");
      if (location) return new URL(location, origin).href;
      const prompt = /name="prompt" value="(\w+)"/.exec(page)?.[1];
      if (!prompt) throw new Error(page.slice(-1000));
      return visit(url, new URLSearchParams({ prompt, login, password: "any" }));
    }
    let url = address;
    while (!url.startsWith(`${origin}/callback`)) url = await visit(url);
    return url;
  }

  return { provider, grants, approve };
}
