import type { AgentError } from "../core/error.ts";
import { parseJson } from "../core/util/json.ts";
import { type Attachment, isImage, sizeOf, withinLimits } from "./files.ts";

// Finds the fewest files whose absence gets a request accepted. A refusal is free and an accepted request is paid for,
// so the search goes from leaving out little to leaving out much, and ends at the first request that passes.

/** What one call of `generate` has learnt from refusals so far. */
export interface FileSearch {
  tries: number;
  /** Files that are known to be refused, by key, each with the reason. */
  readonly refused: Map<string, string>;
  /** Files that are left out on trial. They come back if the request is refused all the same. */
  suspected: readonly Attachment[];
  guesses?: Iterator<readonly Attachment[]>;
  maxImages?: number;
  maxTotalSize?: number;
}

/** A refused request. */
export interface Refusal {
  readonly error: AgentError;
  readonly body: string;
  /** The files that it held, oldest first. */
  readonly sent: readonly Attachment[];
  /** Those of them that came after the model's last reply. */
  readonly unread: readonly Attachment[];
}

const MAX_TRIES = 40;
/** Up to this many tries a limit is lowered by one file at a time, and after that by half. */
const SMALL_STEPS = 12;
const GUESSES_PER_POOL = 16;
/** A conversation of fewer characters than this, beside its files, would gain nothing from compaction. */
const SHORT_CONVERSATION = 50_000;

// The reasons are stored, so they never quote the provider, whose words may echo a key.
const REFUSED = "the provider refused it";

const aboutFiles = /image|\bfile|pdf|document|media|mime|multimodal|vision|audio|video|download|base64|input text/i;
const aboutRequestSize = /(request|payload|body|total)( \w+){0,3} (too large|size|exceeds)/i;
const aboutFileSize = /\d ?[KM]i?B\b|bytes|too (large|big)/i;
const aboutExtent = /size|pixel|px\b|dimension|width|height|PDF pages|seconds|duration/i;
const aboutCount = /too (many|much)|at most|more than|up to|\bmax|limit|number of|only (one|a single|\d)/i;
const aboutWholeKind =
  /(image|audio|video|file|pdf) inputs?\b.*\b(not |un)supported|support (for )?(image|vision|multimodal|audio|video|pdf|file)s?(?! (format|type))\b|not (a )?multimodal|only supported by|unknown variant/i;
/** Matches a media type that is refused as such, whatever a file of that type holds. */
const aboutOneType =
  /(?<=unsupported (\w+ )?(media|mime) type:? )[\w-]+\/[\w.+-]*\w|[\w-]+\/[\w.+-]+(?=' functionality not supported)/i;

const totalSize = (files: readonly Attachment[]): number => files.reduce((sum, each) => sum + sizeOf(each), 0);
const largest = (files: readonly Attachment[]): Attachment[] =>
  files.toSorted((a, b) => sizeOf(b) - sizeOf(a)).slice(0, 1);
const typeOf = ({ part }: Attachment): string => (part.type === "file" ? part.mediaType : "");

/** The attachments, with a reason on each that the search leaves out. */
export function applySearch(attachments: readonly Attachment[], search: FileSearch): Attachment[] {
  const mark = (each: Attachment): Attachment => {
    const suspected = search.suspected.some(({ key }) => key === each.key);
    const reason = each.reason ?? search.refused.get(each.key) ?? (suspected ? REFUSED : undefined);
    return reason === each.reason ? each : { ...each, reason };
  };
  return withinLimits(attachments.map(mark), search);
}

/** The number of files that a refusal allows, if it says so and that is fewer than were sent. */
function statedLimit(words: string, sent: number): number | undefined {
  // Anthropic allows larger images in a request that has at most 20.
  if (/many-image/.test(words)) return sent > 20 ? 20 : undefined;
  const numbers = words.match(/(?<=> ?)\d+/g) ?? words.match(/(?<![\w.[-])\d+(?![\w\]-]|\.\d)|\b(one|single)\b/g) ?? [];
  const fewer = numbers.map((word) => (/\d/.test(word) ? Number(word) : 1)).filter((limit) => limit < sent);
  return fewer.length > 0 ? Math.max(...fewer) : undefined;
}

/** The files that a refusal points at: by a path into the body, such as `messages.3.content.1`, by URL or by name. */
function pointedAt(words: string, body: string, files: readonly Attachment[]): readonly Attachment[] {
  let found = files.filter(
    ({ file: { url, name } }) => words.includes(url) || (name?.includes(".") && words.includes(name)),
  );
  const path = /\b(messages|input|contents)[.[]\d[\w.[\]]*/.exec(words)?.[0].match(/\w+/g) ?? [];
  let node: unknown = path.length > 0 && parseJson(body);
  for (const [depth, step] of path.entries()) {
    node = Object(node)[step];
    if (depth === 0) continue;
    const json = JSON.stringify(node) ?? "";
    const inside = files.filter(({ file: { url } }) => json.includes(`${url.slice(url.indexOf(",") + 1)}"`));
    if (inside.length === 0) break;
    found = inside;
  }
  return found;
}

function* combinations<T>(items: readonly T[], size: number): Generator<T[]> {
  if (size === 0) return yield [];
  for (const [at, item] of items.entries())
    for (const rest of combinations(items.slice(at + 1), size - 1)) yield [item, ...rest];
}

/** The smaller selections from a pool of files, smallest and oldest first. A large pool is taken in groups. */
function* selections(pool: readonly Attachment[]): Generator<Attachment[]> {
  const size = Math.ceil(pool.length / GUESSES_PER_POOL);
  const groups = pool.flatMap((_, at) => (at % size === 0 ? [pool.slice(at, at + size)] : []));
  let left = GUESSES_PER_POOL;
  for (let count = 1; count < groups.length; count++) {
    for (const chosen of combinations(groups, count)) {
      if (left-- === 0) return;
      yield chosen.flat();
    }
  }
}

/** Each set of files to try without, once. The pools come likeliest first. */
function* guesses(pools: readonly (readonly Attachment[])[]): Generator<readonly Attachment[]> {
  const tried = new Set([""]);
  for (const pool of pools) {
    for (const guess of [...selections(pool), pool]) {
      const id = guess.map(({ key }) => key).join();
      if (!tried.has(id)) yield guess;
      tried.add(id);
    }
  }
}

function refuse(search: FileSearch, files: readonly Attachment[], reason = REFUSED): boolean {
  for (const { key } of files) search.refused.set(key, reason);
  return files.length > 0;
}

/** A new file that overflows the context by itself would do so in every later request too, compacted or not. */
function afterOverflow(search: FileSearch, { body, sent, unread }: Refusal): boolean {
  const isCause = (each: Attachment): boolean =>
    each.part.type === "text"
      ? each.part.text.length > body.length / 2
      : typeOf(each) === "application/pdf" && body.length - totalSize(sent) < SHORT_CONVERSATION;
  return refuse(search, largest(unread.filter(isCause)), "it is too long for the model's context");
}

function afterTooLarge(search: FileSearch, { sent }: Refusal): boolean {
  const size = totalSize(sent);
  search.maxTotalSize = search.tries <= SMALL_STEPS ? size - 1 : size >> 1;
  return size > 0;
}

/** The files of the media type, or else the kind, that a refusal speaks of. All of them if it speaks of none. */
function ofKindIn(words: string, files: readonly Attachment[]): readonly Attachment[] {
  const types = words.match(/\b(image|audio|video|application)\/[\w.+-]*\w/g);
  // Several types are a list of those that are allowed.
  const kind = (types?.length === 1 ? types : /image|audio|video|pdf/i.exec(words))?.[0].toLowerCase();
  if (kind) return files.filter((each) => typeOf(each).includes(kind));
  const documents = files.filter((each) => !isImage(each));
  return documents.length > 0 && /\bfile|document/i.test(words) ? documents : files;
}

/** Keeps the newest files of a kind, if a refusal says that there are too many. */
function afterTooMany(search: FileSearch, words: string, files: readonly Attachment[]): boolean {
  if (!/many-image/.test(words) && (!aboutCount.test(words) || aboutFileSize.test(words) || aboutExtent.test(words)))
    return false;
  const fewer = search.tries <= SMALL_STEPS ? files.length - 1 : files.length >> 1;
  const limit =
    statedLimit(words, files.length) ?? (/too many|number of/i.test(words) && fewer > 0 ? fewer : undefined);
  if (limit === undefined) return false;
  if (!files.every(isImage))
    return refuse(search, files.slice(0, files.length - limit), `the provider takes at most ${limit} such files`);
  search.maxImages = limit;
  return true;
}

/** Leaves out every file of a media type that a refusal names as unsupported. */
function afterBadType(search: FileSearch, words: string, files: readonly Attachment[]): boolean {
  const type = aboutOneType.exec(words)?.[0];
  const ofType = files.filter((each) => typeOf(each) === type);
  if (ofType.length === 0) return false;
  search.suspected = [];
  search.guesses = undefined;
  return refuse(search, ofType, `the model does not take ${type} files`);
}

function afterBadFile(search: FileSearch, { error: { message: words }, body, sent, unread }: Refusal): boolean {
  // A text file goes as text, which no provider refuses as a file.
  const files = sent.filter(({ part }) => part.type === "file");
  if (afterBadType(search, words, files) || afterTooMany(search, words, ofKindIn(words, files))) return true;

  const pointed = pointedAt(words, body, files);
  if (new Set(pointed.map(({ file }) => file.url)).size === 1) {
    search.suspected = [];
    search.guesses = undefined;
    return refuse(search, pointed);
  }
  const ofKind = ofKindIn(words, pointed.length > 0 ? pointed : files);
  if (aboutFileSize.test(words) && refuse(search, largest(ofKind), "the provider refused it as too large")) return true;
  if (aboutWholeKind.test(words) && !aboutExtent.test(words) && refuse(search, ofKind, "the model takes no such files"))
    return true;

  // A file that the model has already answered is seldom the cause, though a URL may have expired since.
  search.guesses ??= guesses([ofKind.filter((each) => unread.includes(each)), ofKind, files]);
  const guess = search.guesses.next();
  if (!guess.done) search.suspected = guess.value;
  return !guess.done;
}

/** Changes what the search leaves out, if the refusal may be about files. False if there is nothing more to try. */
export function advanceSearch(search: FileSearch, refusal: Refusal): boolean {
  const { code, httpStatus, message } = refusal.error;
  if (code !== "bad-request" && code !== "context-overflow") return false;
  const tooLarge = (httpStatus === 413 && !/token/i.test(message)) || aboutRequestSize.test(message);
  if (!tooLarge && code === "context-overflow") return afterOverflow(search, refusal);
  if (!tooLarge && !aboutFiles.test(message)) return false;
  if (++search.tries >= MAX_TRIES) return refuse(search, refusal.sent);
  return tooLarge ? afterTooLarge(search, refusal) : afterBadFile(search, refusal);
}
