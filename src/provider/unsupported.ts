import type { AgentError } from "../core/error.ts";
import { isObject } from "../core/util/json.ts";
import { merge } from "./options.ts";

/** The words in which servers say that a model does not take a field. */
const NOT_TAKEN =
  /unsupported|(not|n't) (currently |be )?(support|permitted|allowed|enabled|available)|unrecognized|unknown[_ ](name|field|param|arg)|unexpected keyword|deprecated|cannot both|only (works|\S+ is allowed)|must be (verified|one of)/i;

/** A refusal of the history, or of a forced or reasoned call, which leaving out a tuning field would not mend. */
const ABOUT_SOMETHING_ELSE = /\b(messages|input|contents|tools)\W{1,3}\d|function tools|tool.choice/i;

/** `reasoning_content` and "thinking block" are parts of the history, and "reasoning model" names no field. */
const REASONING = /(reasoning|thinking)(?!\W?.?(content|details|summar|encrypted|block|item|model))|effort|budget/i;

/**
 * The fields that only tune a reply, by their key in lower case with no underscores, and the words that name each in
 * an error. Without one of these a request still means the same, so tools, schemas and `store` are not among them.
 */
const TUNING_FIELDS = new Map([
  ["temperature", /temperature/i],
  ["topp", /top.?p\b/i],
  ["stop", /\bstop\b/i],
  ["stopsequences", /\bstop/i],
  ["maxtokens", /max_tokens/],
  ["maxcompletiontokens", /max_completion_tokens/],
  ["maxoutputtokens", /max_?output_?tokens/i],
  ["streamoptions", /stream_options/],
  ["cachecontrol", /cache_control/],
  ["include", /['"`]include\b|: include\b|encrypted.content/i],
  ["summary", /summar/i],
  ["effort", /effort/i],
  ["thinking", /thinking(?!\W+block)/i],
  ["thinkingconfig", REASONING],
  ["reasoning", REASONING],
  ["reasoningeffort", REASONING],
]);

/** The limit on output has two names in Chat Completions. A server that refuses one is sent the other. */
const OTHER_NAME: Readonly<Record<string, string>> = {
  max_tokens: "max_completion_tokens",
  max_completion_tokens: "max_tokens",
};

/** The tuning fields that are set in a body or one level down, each with its dotted path. */
function tuningFieldsIn(body: object, prefix = ""): { path: string; words: RegExp }[] {
  return Object.entries(body).flatMap(([key, value]) => {
    const words = value !== undefined && TUNING_FIELDS.get(key.replaceAll("_", "").toLowerCase());
    const inner = !prefix && isObject(value) ? tuningFieldsIn(value, `${key}.`) : [];
    return words ? [{ path: prefix + key, words }, ...inner] : inner;
  });
}

function valueAt(body: unknown, path: string): unknown {
  return path.split(".").reduce((value, key) => Object(value)[key], body);
}

/** Leaves the tuning fields that a model has refused out of one try's body, and learns of more from its error. */
export class UnsupportedFields {
  /** The paths that this try left out. */
  readonly omitted: string[] = [];
  readonly #refused: Set<string>;
  #sent: object = {};

  /** `refused` is the run's list for this model, and grows. */
  constructor(refused: Set<string>) {
    this.#refused = refused;
  }

  remove<Body extends object>(given: Body): Body {
    let body = given;
    for (const path of this.#refused) {
      const value = valueAt(body, path);
      if (value === undefined) continue;
      const [key = "", inner] = path.split(".");
      const patch: Record<string, unknown> = { [key]: inner && { [inner]: undefined } };
      const other = OTHER_NAME[path];
      if (other && !this.#refused.has(other)) patch[other] = value;
      body = merge(body, patch) as Body;
      this.omitted.push(path);
    }
    this.#sent = body;
    return body;
  }

  /** True if the error names a field that was sent. Of several, the first that it names is taken to be its subject. */
  learn({ code, message }: AgentError): boolean {
    if (code !== "bad-request" || !NOT_TAKEN.test(message) || ABOUT_SOMETHING_ELSE.test(message)) return false;
    const [first] = tuningFieldsIn(this.#sent)
      .map(({ path, words }) => ({ path, at: message.search(words) }))
      .filter(({ at }) => at >= 0)
      .sort((a, b) => a.at - b.at);
    if (first) this.#refused.add(first.path);
    return first !== undefined;
  }
}
