/** Anything shorter would match ordinary words. */
const MIN_SECRET_CHARS = 6;
const SECRET_NAME = /auth|key|token|secret|cookie|password|credential|jwt|^sig/i;

/** The credentials among the headers and the URL's query, whole and in their parts: "Bearer abc" gives "abc" too. */
export function secretsOf(url: URL, headers: Headers): string[] {
  const values = [...headers, ...url.searchParams].flatMap(([name, value]) => (SECRET_NAME.test(name) ? value : []));
  const parts = values.flatMap((value) => [
    value,
    ...value.split(";").map((each) => each.replace(/^ ?[\w-]+[ =]/, "")),
  ]);
  return parts.filter((part) => part.length >= MIN_SECRET_CHARS).flatMap((part) => [part, encodeURIComponent(part)]);
}

/** A copy of some JSON with no secret in any of its strings. A remote agent may echo the request's headers. */
export function hideSecrets<T>(json: T, secrets: readonly string[]): T {
  if (secrets.length === 0) return json;
  const hide = (text: string): string => secrets.reduce((rest, secret) => rest.replaceAll(secret, "[token]"), text);
  return JSON.parse(JSON.stringify(json), (_, value) => (typeof value === "string" ? hide(value) : value));
}
