/** Keeps one user's credentials out of the words that come from a server or a runtime. */
export interface Redactor {
  readonly addToken: (token: string) => void;
  /** For a header or a query parameter, which may or may not hold a key. */
  readonly addValue: (value: string) => void;
  readonly redact: (text: string) => string;
}

export function createRedactor(url: URL): Redactor {
  const secrets = new Set<string>();
  // A short value is a setting and not a key, and hiding it would garble every message.
  const addValue = (value: string): void => {
    for (const word of value.split(/[\s;]+/)) if (word.length >= 8) secrets.add(word).add(encodeURIComponent(word));
  };
  url.searchParams.forEach(addValue);
  for (const segment of url.pathname.split("/")) if (segment.length >= 16) addValue(segment);

  return {
    addValue,
    addToken: (token) => void secrets.add(token),
    redact(text) {
      const longestFirst = [...secrets].sort((a, b) => b.length - a.length);
      return longestFirst.reduce((rest, secret) => rest.replaceAll(secret, "[redacted]"), text);
    },
  };
}
