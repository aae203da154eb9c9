import MiniSearch from "minisearch";

export interface ListedTool {
  readonly name: string;
  readonly description: string;
}

const STOP_WORDS = /^(a|an|and|are|for|from|i|in|is|it|me|my|of|on|or|please|that|the|this|to|with)$/;

/** The tools that match, best first. One that the query names exactly comes before all others. */
export function rankTools(tools: readonly ListedTool[], query: string): ListedTool[] {
  const index = new MiniSearch({ fields: ["name", "description"], tokenize: wordsOf, processTerm: termOf });
  index.addAll(tools.map((each, id) => ({ ...each, id })));
  const hits = index.search(query, {
    boost: { name: 2 },
    prefix: (term) => term.length > 2,
    fuzzy: (term) => term.length > 4 && 0.2,
  });
  // An ordinary word in a longer query, such as "search", does not name the tool of that name.
  const names = query.split(/[^\w-]+/).filter((word) => /[_-]|[a-z][A-Z]/.test(word) || word === query.trim());
  const named = tools.filter(({ name }) => names.includes(name));
  return [...new Set([...named, ...hits.map(({ id }) => tools[id] as ListedTool)])];
}

/** Splits snake_case and camelCase too. Scripts that are written without spaces are split into characters. */
function wordsOf(text: string): string[] {
  const spaced = text
    .normalize("NFKC")
    .replace(/(\p{Ll}|\d)(?=\p{Lu})|(\p{Lu})(?=\p{Lu}\p{Ll}{2})/gu, "$& ")
    .replace(/[\p{sc=Han}\p{sc=Hiragana}\p{sc=Katakana}\p{sc=Thai}]/gu, " $& ");
  return spaced.match(/[\p{L}\p{M}\p{N}]+/gu) ?? [];
}

/** Gives an English singular and its plural the same term. */
function termOf(word: string): string | null {
  const term = word.toLowerCase();
  if (STOP_WORDS.test(term)) return null;
  return term.replace(/(?<=..)ies$/, "y").replace(/(?<=ch|sh|ss|x)es$|(?<=.[^su])s$/, "");
}
