import { AgentError } from "../core/index.ts";
import { checkOptions, type Rules, rules } from "../extension/index.ts";

/** Exceptions to the rule that a server's URL must be public HTTPS. */
export interface UrlPolicyOptions {
  /** Origins that pass although they are not public HTTPS, such as `"http://localhost:3000"`. */
  readonly allow?: readonly string[];
  /** Makes the requests that pass. Default: the global one. */
  readonly fetch?: (url: string, init: RequestInit) => Promise<Response>;
}

const isOrigin = (value: unknown): boolean => {
  const url = parseUrl(value);
  return (
    url !== undefined && /^https?:$/.test(url.protocol) && url.href === `${url.origin}/` && !url.host.includes("*")
  );
};

export const policyRules = (): Rules => ({
  allow: [
    'an array of origins with no path, such as ["http://localhost:3000"]',
    (value) => Array.isArray(value) && value.every(isOrigin),
  ],
  fetch: rules.function,
});

/** The endings that RFC 6761, 6762, 7686 and 8375 and ICANN keep off the public DNS, and those that private networks use. */
const PRIVATE_NAME = /\.(localhost|localdomain|local|internal|intranet|private|corp|home|lan|svc|arpa|onion)$/;

function parseUrl(given: unknown): URL | undefined {
  try {
    return new URL(String(given));
  } catch {
    return undefined;
  }
}

function faultOf({ protocol, hostname, username, password }: URL): string | undefined {
  if (protocol !== "https:") return "it is not HTTPS";
  if (username || password) return "it holds a user name or a password";
  const name = hostname.replace(/\.+$/, "");
  // The URL parser has turned every spelling of an IPv4 address (hexadecimal, octal, one number) into the dotted one.
  if (name.startsWith("[") || /^[\d.]+$/.test(name)) return "it is an IP address, and not a public name";
  return !name.includes(".") || PRIVATE_NAME.test(name) ? "it is a local or private name" : undefined;
}

/** The parsed URL, if it is public HTTPS or of an allowed origin. The error leaves out its path, which may hold a key. */
export function checkUrl(given: string | URL, allow: readonly string[] = []): URL {
  const url = parseUrl(given);
  if (url && /^https?:$/.test(url.protocol) && allow.some((origin) => new URL(origin).origin === url.origin))
    return url;
  const fault = url ? faultOf(url) : "it is not a URL";
  if (url && !fault) return url;
  const shown = url?.host ? `${url.protocol}//${url.host}`.slice(0, 300) : "This address";
  const message = `${shown} is not allowed: ${fault}. Use a public https: address.`;
  throw new AgentError("url-policy", message, { public: true });
}

/**
 * A `fetch` for servers that users name. It requests only public HTTPS names, and follows no redirect itself. It cannot
 * see what a name resolves to, so block private addresses in your network too.
 *
 * @example
 * mcp({ url: ({ app }) => app.serverUrl, fetch: publicFetch() });
 */
export function publicFetch(
  options: UrlPolicyOptions = {},
): (url: string | URL, init?: RequestInit) => Promise<Response> {
  checkOptions("the options of publicFetch()", options, policyRules());
  const { fetch: send = (url, init) => fetch(url, init) } = options;
  const allow = [...(options.allow ?? [])];
  return async (url, init) => send(checkUrl(url, allow).href, { ...init, redirect: "manual" });
}
